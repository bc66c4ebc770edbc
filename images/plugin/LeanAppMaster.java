// In Hadoop's package, because the application master's shutdown hook is private to it.
package org.apache.hadoop.mapreduce.v2.app;

import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapreduce.MRJobConfig;
import org.apache.hadoop.mapreduce.v2.app.client.ClientService;
import org.apache.hadoop.mapreduce.v2.app.client.MRClientService;
import org.apache.hadoop.mapreduce.v2.util.MRWebAppUtil;
import org.apache.hadoop.util.ShutdownHookManager;
import org.apache.hadoop.yarn.YarnUncaughtExceptionHandler;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.glassfish.jersey.server.ResourceConfig;

/** MapReduce's application master without its web server, which no setting turns off. */
public final class LeanAppMaster extends MRAppMaster {
  private LeanAppMaster(ContainerId container) {
    super(container.getApplicationAttemptId(), container, System.getenv("NM_HOST"),
        Integer.parseInt(System.getenv("NM_PORT")), Integer.parseInt(System.getenv("NM_HTTP_PORT")),
        Long.parseLong(System.getenv("APP_SUBMIT_TIME_ENV")));
  }

  public static void main(String[] arguments) {
    Thread.setDefaultUncaughtExceptionHandler(new YarnUncaughtExceptionHandler());
    try {
      // Without this it takes itself to be in a test, and does not exit after its job.
      var mainStarted = MRAppMaster.class.getDeclaredField("mainStarted");
      mainStarted.setAccessible(true);
      mainStarted.set(null, true);
      var master = new LeanAppMaster(ContainerId.fromString(System.getenv("CONTAINER_ID")));
      ShutdownHookManager.get()
          .addShutdownHook(new MRAppMasterShutdownHook(master), SHUTDOWN_HOOK_PRIORITY);
      var job = new JobConf(new YarnConfiguration());
      job.addResource(new Path(MRJobConfig.JOB_CONF_FILE));
      job.setUser(System.getenv("USER"));
      MRWebAppUtil.initialize(job);
      initAndStartAppMaster(master, job, job.getUser());
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
  }

  @Override
  protected ClientService createClientService(AppContext context) {
    return new MRClientService(context) {
      /** The service logs this, and goes on to serve the job's client. */
      @Override
      protected ResourceConfig configure() {
        throw new UnsupportedOperationException("`fast` tuning leaves the web pages out");
      }

      @Override
      public int getHttpPort() {
        return 0;
      }
    };
  }
}

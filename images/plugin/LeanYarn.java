package morpho;

import java.lang.reflect.Method;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.service.CompositeService;
import org.apache.hadoop.service.Service;
import org.apache.hadoop.yarn.YarnUncaughtExceptionHandler;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.nodemanager.Context;
import org.apache.hadoop.yarn.server.nodemanager.LocalDirsHandlerService;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;
import org.apache.hadoop.yarn.server.nodemanager.ResourceView;
import org.apache.hadoop.yarn.server.nodemanager.webapp.WebServer;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.security.ApplicationACLsManager;

/** YARN's daemons without their web servers, which no setting turns off and which start slowly. */
public final class LeanYarn {
  private LeanYarn() {}

  /** Takes `nodemanager`, or `resourcemanager`, which saves its guest a JVM by running both. */
  public static void main(String[] arguments) {
    Thread.setDefaultUncaughtExceptionHandler(new YarnUncaughtExceptionHandler());
    try {
      var settings = new YarnConfiguration();
      if (arguments[0].equals("resourcemanager")) {
        // Both register metrics under the same names.
        DefaultMetricsSystem.setMiniClusterMode(true);
        start(resourceManager(), new YarnConfiguration(settings));
      }
      start(nodeManager(), settings);
    } catch (RuntimeException failure) {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }

  private static void start(Service daemon, YarnConfiguration settings) {
    daemon.init(settings);
    daemon.start();
    // The guest's init reports a daemon that has stopped only if its process ends.
    daemon.registerServiceListener(stopped -> Runtime.getRuntime().halt(1));
  }

  private static Service resourceManager() {
    return new ResourceManager() {
      @Override
      protected void startWepApp() {}

      /** The web proxy's certificate authority takes a third of the start, to make its RSA key. */
      @Override
      protected void serviceStart() throws Exception {
        Method remove = CompositeService.class.getDeclaredMethod("removeService", Service.class);
        remove.setAccessible(true);
        remove.invoke(activeServices, getRMContext().getProxyCAManager());
        super.serviceStart();
      }
    };
  }

  private static Service nodeManager() {
    return new NodeManager() {
      @Override
      protected WebServer createWebServer(Context context, ResourceView resources,
          ApplicationACLsManager access, LocalDirsHandlerService folders) {
        return new WebServer(context, resources, access, folders) {
          @Override
          protected void serviceStart() {}
        };
      }
    };
  }
}

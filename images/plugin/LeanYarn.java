package morpho;

import org.apache.hadoop.service.Service;
import org.apache.hadoop.util.ExitUtil;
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

  /** Takes `resourcemanager` or `nodemanager`. */
  public static void main(String[] arguments) {
    Thread.setDefaultUncaughtExceptionHandler(new YarnUncaughtExceptionHandler());
    try {
      Service daemon = arguments[0].equals("nodemanager") ? nodeManager() : resourceManager();
      daemon.init(new YarnConfiguration());
      daemon.start();
      // The guest's init reports a daemon that has stopped only if its process ends.
      daemon.waitForServiceToStop(0);
      ExitUtil.terminate(1, "the daemon stopped");
    } catch (RuntimeException failure) {
      failure.printStackTrace();
      ExitUtil.terminate(1, failure);
    }
  }

  private static Service resourceManager() {
    return new ResourceManager() {
      @Override
      protected void startWepApp() {}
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

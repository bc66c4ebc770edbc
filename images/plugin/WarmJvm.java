package morpho;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.Method;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.mapreduce.counters.Limits;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.log4j.Level;
import org.apache.log4j.Logger;
import org.apache.log4j.PropertyConfigurator;
import org.apache.log4j.spi.LoggingEvent;
import org.apache.log4j.varia.NullAppender;

/**
 * Runs one slot's tasks in turn, as Hadoop 1 could and YARN cannot, so that only the first pays for
 * loading and compiling Hadoop. Each is run by Hadoop's own YarnChild, on behalf of a container
 * whose process, the image's `java` script, waits for it.
 *
 * <p>Only a task that succeeded leaves the JVM to the next.
 */
public final class WarmJvm {
  private static final String YARN_CHILD = "org.apache.hadoop.mapred.YarnChild";
  /** Hadoop's static caches keep a little of each task, and of each job's classes. */
  private static final int MOST_TASKS = 200;
  /** A cluster that is left up gets the memory back. */
  private static final int IDLE_MILLISECONDS = 120_000;

  private WarmJvm() {}

  /** Takes the address and port to listen on, and the options that it was started with. */
  public static void main(String[] arguments) {
    try (var server =
        new ServerSocket(Integer.parseInt(arguments[1]), 1, InetAddress.getByName(arguments[0]))) {
      server.setSoTimeout(IDLE_MILLISECONDS);
      System.out.println("listening");
      for (int tasks = 1; ; tasks++) {
        try (Socket container = server.accept()) {
          var request = new BufferedReader(new InputStreamReader(container.getInputStream()));
          String pid = request.readLine();
          if (!arguments[2].equals(request.readLine())) {
            Runtime.getRuntime().halt(0);
          }
          var reply = new PrintStream(container.getOutputStream(), true);
          reply.println("taken");
          boolean succeeded = run(new Container(pid), request);
          // YarnChild has told the application master how the task ended, and itself exits 0.
          reply.println("done");
          if (!succeeded || tasks == MOST_TASKS) {
            Runtime.getRuntime().halt(0);
          }
        }
      }
    } catch (SocketTimeoutException idle) {
      Runtime.getRuntime().halt(0);
    } catch (Throwable failure) {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }

  private static boolean run(Container container, BufferedReader connection) throws Exception {
    var finished = new AtomicBoolean();
    new Thread(() -> endWith(connection, finished), "container's watch").start();
    String[] arguments = container.adopt(YARN_CHILD);
    PropertyConfigurator.configure(Thread.currentThread().getContextClassLoader()
        .getResource(System.getProperty("log4j.configuration")));
    var complaints = new Complaints();
    Logger.getLogger(YARN_CHILD).setLevel(Level.INFO);
    Logger.getLogger(YARN_CHILD).addAppender(complaints);
    // The next login reads this container's tokens.
    UserGroupInformation.setLoginUser(null);
    FileSystem.clearStatistics();
    var limitsAreSet = Limits.class.getDeclaredField("isInited");
    limitsAreSet.setAccessible(true);
    limitsAreSet.set(null, false);

    Method main = Class.forName(YARN_CHILD).getMethod("main", String[].class);
    main.setAccessible(true);
    main.invoke(null, (Object) arguments);
    FileSystem.closeAll();
    finished.set(true);
    return !complaints.any;
  }

  /** The connection closes if YARN kills the container, and the task must then stop too. */
  private static void endWith(BufferedReader connection, AtomicBoolean finished) {
    try {
      connection.read();
    } catch (IOException expected) {
      // That is a close too.
    }
    if (!finished.get()) {
      Runtime.getRuntime().halt(1);
    }
  }

  /** YarnChild returns alike from a task that failed, and shows the failure only in its log. */
  private static final class Complaints extends NullAppender {
    private volatile boolean any;

    @Override
    public void doAppend(LoggingEvent event) {
      any |= event.getLevel().isGreaterOrEqual(Level.WARN);
    }
  }
}

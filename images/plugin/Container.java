package morpho;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.fs.FileUtil;

/** A container's process, whose place this JVM takes for the length of one task. */
final class Container {
  private static final Path HERE = Path.of("").toAbsolutePath();
  /** Kept from task to task of a job, so that its classes stay compiled. */
  private static URLClassLoader jobClasses = new URLClassLoader(new URL[0]);

  private final Path process;

  Container(String pid) {
    process = Path.of("/proc", pid);
  }

  /** Takes on its output, files, variables and classes, and returns its main class's arguments. */
  String[] adopt(String mainClass) throws IOException, ReflectiveOperationException {
    var before = List.of(System.out, System.err);
    System.setErr(new PrintStream(new FileOutputStream(process + "/fd/2", true)));
    System.setOut(new PrintStream(new FileOutputStream(process + "/fd/1", true)));
    before.forEach(PrintStream::close);
    Path folder = process.resolve("cwd").toRealPath();
    linkFiles(folder);
    adoptVariables();
    adoptClasses(System.getenv("CLASSPATH").replace(folder.toString(), HERE.toString()));

    List<String> words = read("cmdline");
    int main = words.indexOf(mainClass);
    for (String option : words.subList(0, main)) {
      if (option.startsWith("-Dyarn.app.")) {
        String[] pair = option.substring(2).split("=", 2);
        System.setProperty(pair[0], pair[1]);
      }
    }
    return words.subList(main + 1, words.size()).toArray(String[]::new);
  }

  private List<String> read(String file) throws IOException {
    return List.of(new String(Files.readAllBytes(process.resolve(file))).split("\0"));
  }

  /** A JVM cannot change its folder. */
  private static void linkFiles(Path folder) throws IOException {
    FileUtil.fullyDeleteContents(HERE.toFile());
    for (File file : FileUtil.listFiles(folder.toFile())) {
      Files.createSymbolicLink(HERE.resolve(file.getName()), file.toPath());
    }
  }

  @SuppressWarnings("unchecked")
  private void adoptVariables() throws IOException, ReflectiveOperationException {
    var wrapped = System.getenv().getClass().getDeclaredField("m");
    wrapped.setAccessible(true);
    var variables = (Map<String, String>) wrapped.get(System.getenv());
    variables.clear();
    for (String variable : read("environ")) {
      String[] pair = variable.split("=", 2);
      variables.put(pair[0], pair[1]);
    }
    // The task's counters of CPU time and memory are this process's.
    variables.put("JVM_PID", Long.toString(ProcessHandle.current().pid()));
  }

  private static void adoptClasses(String classPath) throws IOException {
    var own = List.of(System.getProperty("java.class.path").split(":"));
    var entries = new ArrayList<URL>();
    for (String entry : classPath.split(":")) {
      File[] files = entry.endsWith("*")
          ? new File(entry).getAbsoluteFile().getParentFile()
              .listFiles(it -> it.isFile() && it.getName().endsWith(".jar"))
          : new File[] {new File(entry)};
      if (files != null && !own.contains(entry)) {
        Arrays.sort(files);
        for (File file : files) {
          entries.add(file.getCanonicalFile().toURI().toURL());
        }
      }
    }
    if (!entries.equals(List.of(jobClasses.getURLs()))) {
      jobClasses.close();
      jobClasses = new URLClassLoader(entries.toArray(URL[]::new));
    }
    Thread.currentThread().setContextClassLoader(jobClasses);
  }
}

package morpho;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/**
 * HdfsProbe write|read FOLDER FILES BYTES BLOCK_SIZE: writes so many files of so many bytes, or
 * reads them one after another and prints the seconds that it took.
 */
public final class HdfsProbe {
  private static final int WRITERS = 16;

  private HdfsProbe() {
  }

  /** Only the second reading is timed, since the first loads and compiles the client. */
  public static void main(String[] arguments) throws Exception {
    List<Path> files = new ArrayList<>();
    for (int number = Integer.parseInt(arguments[2]); number > 0; number--) {
      files.add(new Path(arguments[1], String.format("part-%06d", number)));
    }
    try (FileSystem hdfs = FileSystem.get(new Configuration())) {
      if (arguments[0].equals("write")) {
        write(hdfs, files, new byte[Integer.parseInt(arguments[3])], Long.parseLong(arguments[4]));
      } else {
        read(hdfs, files);
        System.out.println(read(hdfs, files));
      }
    }
  }

  private static void write(FileSystem hdfs, List<Path> files, byte[] content, long blockSize)
      throws Exception {
    List<Callable<Path>> writes = new ArrayList<>();
    for (Path file : files) {
      writes.add(() -> {
        try (OutputStream out = hdfs.create(file, false, 4096, (short) 1, blockSize)) {
          out.write(content);
        }
        return file;
      });
    }
    ExecutorService writers = Executors.newFixedThreadPool(WRITERS);
    try {
      for (Future<Path> written : writers.invokeAll(writes)) {
        written.get();
      }
    } finally {
      writers.shutdownNow();
    }
  }

  private static double read(FileSystem hdfs, List<Path> files) throws IOException {
    long start = System.nanoTime();
    for (Path file : files) {
      try (InputStream in = hdfs.open(file)) {
        in.transferTo(OutputStream.nullOutputStream());
      }
    }
    return (System.nanoTime() - start) / 1e9;
  }
}

package morpho;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerNode;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.activities.DiagnosticsCollector;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.SchedulingMode;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.placement.LocalityAppPlacementAllocator;

/**
 * Keeps maps for the hosts that workers are to rotate to. No setting can: YARN gives an idle worker
 * any map after as many heartbeats as it has nodes. A host is a rack here.
 */
public class HeldMaps<N extends SchedulerNode> extends LocalityAppPlacementAllocator<N> {
  /** A token, for how many seconds the file holds, and then the hosts, each on a line. */
  private static final Path FILE = Path.of("/run/morpho/held-maps");
  private static final String SLOT = "map-slot";

  private final Set<String> reported = ConcurrentHashMap.newKeySet();
  private FileTime written;
  private List<String> lines;

  @Override
  public boolean precheckNode(SchedulerNode node, SchedulingMode mode,
      Optional<DiagnosticsCollector> diagnostics) {
    return super.precheckNode(node, mode, diagnostics) && !mustWait(node);
  }

  private synchronized boolean mustWait(SchedulerNode node) {
    Resource asked = getPendingAsk(ResourceRequest.ANY).getPerAllocationResource();
    if (asked.getResourceValue(SLOT) == 0 || hasMaps(node.getRackName()) || !isHolding()) {
      return false;
    }
    List<String> hosts = lines.stream().skip(2).filter(this::hasMaps).toList();
    boolean isIdle = node.getTotalResource().getResourceValue(SLOT) > 0
        && node.getAllocatedResource().getResourceValue(SLOT) == 0;
    String worker = node.getNodeID().getHost() + " " + lines.get(0);
    if (isIdle && !hosts.isEmpty() && reported.add(worker)) {
      // The guest's init passes this on to its console.
      System.out.println("morpho: idle " + worker + " " + String.join(" ", hosts));
    }
    return !hosts.isEmpty();
  }

  private boolean hasMaps(String host) {
    return getOutstandingAsksCount(host) > 0;
  }

  /** The hold lapses, so that a job whose controller has gone still ends. */
  private boolean isHolding() {
    try {
      FileTime modified = Files.getLastModifiedTime(FILE);
      if (!modified.equals(written)) {
        lines = Files.readAllLines(FILE);
        written = modified;
      }
      return System.currentTimeMillis() < written.toMillis() + 1000 * Long.parseLong(lines.get(1));
    } catch (IOException absent) {
      return false;
    }
  }
}

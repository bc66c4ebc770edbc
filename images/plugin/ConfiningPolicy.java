package morpho;

import java.util.ArrayList;
import java.util.Collections;
import java.util.EnumSet;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.hadoop.hdfs.AddBlockFlag;
import org.apache.hadoop.hdfs.protocol.BlockStoragePolicy;
import org.apache.hadoop.hdfs.protocol.DatanodeInfo;
import org.apache.hadoop.hdfs.server.blockmanagement.BlockPlacementPolicyWithNodeGroup;
import org.apache.hadoop.hdfs.server.blockmanagement.BlockPlacementStatus;
import org.apache.hadoop.hdfs.server.blockmanagement.BlockPlacementStatusDefault;
import org.apache.hadoop.hdfs.server.blockmanagement.DatanodeStorageInfo;
import org.apache.hadoop.net.Node;
import org.apache.hadoop.net.NodeBase;

/**
 * The NameNode's node-group policy, with a way to keep a dataset on given DataNodes. A policy is
 * told only a file's path, so that names them: /.morpho/ID/confine/ADDRESS/ADDRESS/data.
 *
 * <p>An upload's replicas, below /.morpho/put-ID, go where they would if they were added later:
 * one in the writer's rack and one in another. HDFS would send both to another.
 */
public class ConfiningPolicy extends BlockPlacementPolicyWithNodeGroup {
  private static final Pattern CONFINED = Pattern.compile("/\\.morpho/[^/]+/confine/([0-9./]+)/");

  @Override
  public DatanodeStorageInfo[] chooseTarget(String path, int count, Node writer,
      List<DatanodeStorageInfo> chosen, boolean returnChosen, Set<Node> excluded, long blockSize,
      BlockStoragePolicy storage, EnumSet<AddBlockFlag> flags) {
    Matcher confined = CONFINED.matcher(path == null ? "" : path);
    if (!confined.lookingAt()) {
      if (path != null && path.startsWith("/.morpho/put-") && chosen.isEmpty() && count > 1) {
        var first = new ArrayList<>(List.of(super.chooseTarget(
            path, 1, writer, chosen, false, excluded, blockSize, storage, flags)));
        return super.chooseTarget(
            path, count - first.size(), writer, first, true, excluded, blockSize, storage, flags);
      }
      return super.chooseTarget(
          path, count, writer, chosen, returnChosen, excluded, blockSize, storage, flags);
    }
    List<String> allowed = List.of(confined.group(1).split("/"));
    Set<Node> taken = excluded == null ? new HashSet<>() : new HashSet<>(excluded);
    chosen.forEach(replica -> taken.add(replica.getDatanodeDescriptor()));
    List<Node> nodes = new ArrayList<>(clusterMap.getLeaves(NodeBase.ROOT));
    nodes.removeIf(it -> taken.contains(it) || !allowed.contains(((DatanodeInfo) it).getIpAddr()));
    Collections.shuffle(nodes);

    List<DatanodeStorageInfo> targets = new ArrayList<>(returnChosen ? chosen : List.of());
    int wanted = targets.size() + count;
    for (int at = 0; at < nodes.size() && targets.size() < wanted; at++) {
      // As a first replica's writer, a node is chosen if it is alive and has the space.
      DatanodeStorageInfo[] offered = super.chooseTarget(path, 1, nodes.get(at), new ArrayList<>(),
          false, new HashSet<>(taken), blockSize, storage, flags);
      if (offered.length == 1 && offered[0].getDatanodeDescriptor().equals(nodes.get(at))) {
        targets.add(offered[0]);
      }
    }
    return targets.toArray(DatanodeStorageInfo.EMPTY_ARRAY);
  }

  /**
   * Accepts a block that lies in one rack, or the NameNode would move a confined replica out. It
   * is not told the path here, so that goes for all blocks. Others still get two racks when their
   * replicas are placed or replaced.
   */
  @Override
  public BlockPlacementStatus verifyBlockPlacement(DatanodeInfo[] replicas, int replication) {
    return new BlockPlacementStatusDefault(1, 1, 1);
  }
}

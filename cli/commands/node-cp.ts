import { invalid } from "../../core/base/errors.ts";
import { listSome, plural } from "../../core/base/messages.ts";
import { formatBytes } from "../../core/base/units.ts";
import type { Copy } from "../copy/copy.ts";
import { copyFromNode } from "../copy/from-node.ts";
import { copyToNode } from "../copy/to-node.ts";
import { parseNodePath } from "../input/node-path.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printOutput } from "../terminal/output.ts";
import { printWarnings } from "../terminal/print.ts";
import { clearStatus } from "../terminal/status-line.ts";
import { clientFor } from "./connect.ts";

export async function copyFiles(
  from: string,
  to: string,
  flags: ClientFlags & { recursive?: boolean },
): Promise<void> {
  const [source, target] = [from, to].map(parseNodePath);
  const remote = source ?? target;
  if (!remote?.path || (source && target))
    throw invalid(
      "Exactly one side must be a full path on a node",
      "Write it like `dunlin node cp pi-7:/var/log/app/app.log .`",
    );
  const copy: Copy = {
    client: clientFor(flags),
    node: remote.node,
    isRecursive: flags.recursive ?? false,
    done: { Files: 0, Bytes: 0, Skipped: [] },
  };
  await (source
    ? copyFromNode(copy, remote.path, to)
    : copyToNode(copy, from, remote.path)
  ).finally(clearStatus);
  const { Files, Bytes, Skipped } = copy.done;
  if (Skipped.length > 0)
    printWarnings([`Links and special files were left out: ${listSome(Skipped, 10)}`]);
  if (to !== "-")
    printOutput(flags, copy.done, `Copied ${plural(Files, "file")}, ${formatBytes(Bytes)}.`);
}

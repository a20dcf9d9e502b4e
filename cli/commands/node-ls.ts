import { formatBytes } from "../../core/base/units.ts";
import { parseNodePath } from "../input/node-path.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printList } from "../terminal/output.ts";
import { formatTime } from "../terminal/print.ts";
import { clientFor } from "./connect.ts";

const MARKS = { file: "", directory: "/", link: "@", other: "?" };

export async function listFiles(
  name: string,
  given: string | undefined,
  flags: ClientFlags,
): Promise<void> {
  const { node, path } = (given === undefined && parseNodePath(name)) || {
    node: name,
    path: given,
  };
  const { Items } = await clientFor(flags).nodeFiles(node, path);
  const whenEmpty = path ? "It is empty." : "It allows no path. Its agent needs --allow-path.";
  printList(flags, Items, whenEmpty, ({ Name, Type, Size, Mode, ModifiedAt }) => ({
    MODE: Mode,
    SIZE: Type === "file" ? formatBytes(Size) : "-",
    MODIFIED: ModifiedAt ? formatTime(ModifiedAt) : "-",
    NAME: Name + MARKS[Type],
  }));
}

import { groupBy } from "../../base/group-by.ts";
import { listSome, plural } from "../../base/messages.ts";
import type { QueryReply } from "../replies/index.ts";

const NODES_NAMED_MAX = 10;
const REASONS_MAX = 20;

/** Something that an answer lacks, in words for a person. */
export interface Gap {
  title: string;
  details: string[];
}

/** Nodes that are missing for the same reason share a line. */
export function missingNodes({ Answered, Missing }: QueryReply): Gap | undefined {
  if (Missing.length === 0) return undefined;
  const groups = [...groupBy(Missing, ({ Reason }) => Reason)].sort(
    ([, a], [, b]) => b.length - a.length,
  );
  const rare = groups.splice(REASONS_MAX).flatMap(([, nodes]) => nodes);
  if (rare.length > 0) groups.push(["for other reasons", rare]);
  return {
    title: `The answer lacks ${Missing.length} of ${plural(Answered.length + Missing.length, "node")}`,
    details: groups.map(([reason, nodes]) => {
      const names = nodes.map(({ Node }) => Node);
      return `${listSome(names, NODES_NAMED_MAX)}: ${reason}`;
    }),
  };
}

export function unreadableRows({ Unreadable: { Count, Examples } }: QueryReply): Gap | undefined {
  if (Count === 0) return undefined;
  const details = Examples.map(
    ({ Node, File, Line, Reason }) => `${Node}: ${File}:${Line}: ${Reason}`,
  );
  return {
    title: `The answer lacks ${plural(Count, "row")} that could not be read`,
    details: Count > details.length ? [...details, `and ${Count - details.length} more`] : details,
  };
}

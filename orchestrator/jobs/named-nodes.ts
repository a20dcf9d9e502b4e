import { intendedWord, listSome, quote } from "../../core/base/messages.ts";
import { wrongField } from "../../core/base/problems.ts";
import type { JobSpec } from "../../core/model/job-spec.ts";
import type { StateView } from "../state/live-state.ts";

/** @throws if the job names a node that the fleet does not have. */
export function checkNamedNodes(state: StateView, { Nodes = [] }: JobSpec): void {
  const unknown = Nodes.find((name) => !state.node(name));
  if (unknown === undefined) return;
  const known = state.nodeIds();
  // A default name is the host's name with a suffix, which is easily left out.
  const longer = known.filter((name) => name.startsWith(unknown)).sort();
  const meant = longer.length > 0 ? listSome(longer, 5) : intendedWord(unknown, known);
  throw wrongField(
    ["Nodes"],
    `no node is named ${quote(unknown)}`,
    `${meant ? `Did you mean ${meant}? ` : ""}See them all with \`dunlin node list\`.`,
  );
}

import type { JobSpec } from "./job.ts";
import { NETWORK_REACHES, type NetworkReach, reachOf } from "./network.ts";
import type { NodeInfo, Usage } from "./node.ts";
import { formatAmount, type Resources, scarceResource, subtractResources } from "./resources.ts";
import { type Constraint, formatConstraint, isPreference, matches } from "./selectors.ts";
import { demandOf, hostAccessOf, sourcesOf, type Task } from "./task.ts";
import { intendedWord, quote } from "./wording.ts";

/** All that a task asks of a node. Tasks with equal needs fit the same nodes. */
export interface Needs {
  engine: string;
  sources: string[];
  publisher: string;
  network: NetworkReach;
  hostPaths: "none" | "read" | "write";
  constraints: Constraint[];
  resources: Resources;
}

export function needsOf({ Constraints }: Pick<JobSpec, "Constraints">, task: Task): Needs {
  return {
    engine: task.Engine.Type,
    sources: [...new Set(sourcesOf(task).map(({ Type }) => Type))].sort(),
    publisher: task.Publisher.Type,
    network: reachOf(task.Network),
    hostPaths: hostAccessOf(task),
    constraints: Constraints.filter((constraint) => !isPreference(constraint)),
    resources: demandOf(task),
  };
}

/** Why the node could not run the task even if it were idle. */
export function whyUnfit(needs: Needs, info: NodeInfo): string | undefined {
  const lacking =
    lacks("engine", [needs.engine], info.engines) ??
    lacks("source", needs.sources, info.sources) ??
    lacks("publisher", [needs.publisher], info.publishers);
  if (lacking) return lacking;
  if (NETWORK_REACHES.indexOf(needs.network) > NETWORK_REACHES.indexOf(info.network)) {
    const allowed =
      info.network === "none"
        ? "does not allow networking"
        : "allows only HTTP networking, without ports";
    return `${allowed} (its agent needs --allow-network)`;
  }
  // Which paths it allows, only the node can tell: links on its disk decide.
  const suffix = needs.hostPaths === "write" ? ":rw" : "";
  if (needs.hostPaths !== "none" && !info.allowedPaths.some((path) => path.endsWith(suffix))) {
    return `lets jobs ${needs.hostPaths} no path (its agent needs --allow-path PATH${suffix})`;
  }

  const unmet = needs.constraints.find((constraint) => !matches(info.labels, constraint));
  if (unmet) return `does not match ${formatConstraint(unmet)}`;

  const scarce = scarceResource(needs.resources, info.capacity);
  if (!scarce) return undefined;
  return `offers ${formatAmount(info.capacity, scarce)}, and the task needs ${formatAmount(needs.resources, scarce)}`;
}

/** What an agent offers only once it has been set up. */
const SETUPS: Record<string, string> = {
  "engine docker": "a Docker or a Podman that it may use",
  "source ipfs": "--ipfs-gateway, or a Kubo that answers at --ipfs-api",
  "publisher ipfs": "a Kubo that answers at --ipfs-api",
  "publisher s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
};

function lacks(kind: string, needed: string[], offered: string[]): string | undefined {
  const missing = needed.find((type) => !offered.includes(type));
  if (missing === undefined) return undefined;
  const remedy = SETUPS[`${kind} ${missing}`];
  const intended =
    intendedWord(missing, offered) ??
    offered.find((type) => type.toLowerCase().startsWith(missing));
  const aside = remedy
    ? `its agent needs ${remedy}`
    : intended
      ? `did you mean ${intended}?`
      : `it has ${offered.join(", ")}`;
  return `has no ${kind} ${quote(missing)} (${aside})`;
}

/** Why the node has no room for the task right now. */
export function whyFull(demand: Resources, info: NodeInfo, usage: Usage): string | undefined {
  if (usage.executions >= info.executionsMax) {
    return `is at its limit of ${info.executionsMax} executions`;
  }
  const scarce = scarceResource(demand, subtractResources(info.capacity, usage.resources));
  return scarce && `does not have ${formatAmount(demand, scarce)} free`;
}

import { FRAMEWORKS, type Peer } from "./gang/frameworks.ts";
import { GANG_PORT, type Member, roleAt } from "./gang.ts";
import type { Job } from "./job.ts";
import type { GangSpec, JobSpec } from "./job-spec.ts";
import { authorityOf } from "./net/domains.ts";
import type { PartitionInfo } from "./slots.ts";
import type { InputSource, Task } from "./task/task.ts";

/**
 * The job as one member's node receives it: a single task, with the gang described in its
 * environment. An agent therefore needs to know nothing of gangs or frameworks.
 */
export function memberSpec(
  { id: jobId, spec }: Pick<Job, "id" | "spec">,
  { Framework, Elastic, MinAvailable }: GangSpec,
  members: Member[],
  partition: number,
): { spec: JobSpec; share: PartitionInfo } {
  const peers = members.map((member, position): Peer => {
    const { task, index } = roleAt(spec, member.partition);
    // In an elastic gang, each member keeps its rank when others join or leave.
    const rank = Elastic ? member.partition : position;
    const { address: host = "", port = 0 } = member;
    return { role: task.Name, index, rank, host, port, task };
  });
  const self = peers[members.findIndex((member) => member.partition === partition)] as Peer;
  const { task } = self;
  const count = Elastic ? (task.Count ?? 1) : peers.filter(({ role }) => role === self.role).length;
  const elastic = Elastic ? { min: MinAvailable, max: spec.Count } : undefined;
  const wiring = Framework && FRAMEWORKS[Framework].wire({ jobId, self, peers, elastic });
  const isFree = (path: string): boolean =>
    task.InputSources.every(({ Target }) => Target !== path);
  const files = Object.entries(wiring?.files ?? {}).filter(([path]) => isFree(path));

  const own: Task = {
    ...task,
    Env: { ...wiring?.env, ...task.Env, ...variablesOf(self, peers, count) },
    InputSources: [...task.InputSources, ...files.map(([path, text]) => fileAt(path, text))],
    Network: self.port
      ? {
          ...task.Network,
          Ports: [...(task.Network.Ports ?? []), { Name: GANG_PORT, Static: self.port }],
        }
      : task.Network,
  };
  return { spec: { ...spec, Tasks: [own] }, share: { index: self.index, count } };
}

function variablesOf(self: Peer, peers: Peer[], roleCount: number): Record<string, string> {
  const variables: Record<string, string> = {
    DUNLIN_RANK: String(self.rank),
    DUNLIN_GANG_SIZE: String(peers.length),
    DUNLIN_ROLE: self.role,
    DUNLIN_ROLE_INDEX: String(self.index),
    DUNLIN_ROLE_COUNT: String(roleCount),
    ...(self.port > 0 && { DUNLIN_HOST: self.host }),
  };
  for (const peer of peers.filter(({ port }) => port > 0))
    for (const name of ["DUNLIN_PEERS", `DUNLIN_PEERS_${peer.role.replaceAll("-", "_")}`])
      variables[name] = (variables[name] ? `${variables[name]},` : "") + authorityOf(peer);
  return variables;
}

function fileAt(Target: string, text: string): InputSource {
  return {
    Target,
    Source: { Type: "inline", Params: { URL: `data:,${encodeURIComponent(text)}` } },
  };
}

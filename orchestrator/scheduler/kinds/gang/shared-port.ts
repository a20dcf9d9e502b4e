import { sharesPort } from "../../../../core/model/gang/frameworks.ts";
import { type Member, memberName, roleAt } from "../../../../core/model/gang.ts";
import type { JobSpec } from "../../../../core/model/job-spec.ts";

/**
 * Gives the port of a role's first member to the rest of the role, if the framework expects that.
 * Only one task on a host can hold the port, so the others there keep their own.
 */
export function withSharedPort(
  spec: JobSpec,
  members: Member[],
): { members: Member[]; warning?: string } {
  const sharing = members.filter(({ partition }) =>
    sharesPort(spec.Gang?.Framework, roleAt(spec, partition).task),
  );
  const firstAt = ({ address }: Member): Member | undefined =>
    sharing.find((each) => each.address === address);
  const nameOf = ({ partition }: Member): string => memberName(roleAt(spec, partition));
  const second = sharing.find((member) => firstAt(member) !== member);
  return {
    members: members.map((member) =>
      firstAt(member) === member ? { ...member, port: sharing[0]?.port } : member,
    ),
    warning:
      second &&
      `${nameOf(second)} shares the host ${second.address} with another of its role, so their ports differ and WORKER_ADDRS is not set. Use DUNLIN_PEERS instead`,
  };
}

import { type PoolMember, poolMembers } from "../../scheduler/queries/pool-members.ts";
import type { Services } from "../framework/context.ts";
import { mapSlices } from "../framework/slices.ts";

/** The members of every pool. Other requests run while they are read. */
export function readPoolMembers(writer: Services["writer"]): Promise<PoolMember[]> {
  return mapSlices(writer.state.nodeIds(), (nodeIds) => poolMembers(writer.state, nodeIds));
}

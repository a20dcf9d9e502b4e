import type { Protocols } from "../model/upgrade.ts";

/**
 * New fields, values and kinds of message need no new version, since both sides ignore what they
 * don't know. These parts never change: the topics, the envelope, `dismissed`, and in enrolment and
 * check-in the proof, `protocols` and the answer `INCOMPATIBLE`.
 */
export const PROTOCOL_VERSION = 1;
export const PROTOCOLS: Protocols = { min: PROTOCOL_VERSION, max: PROTOCOL_VERSION };

/** The newest version that both speak, if there is one. */
export function commonProtocol(ours: Protocols, theirs: Protocols): number | undefined {
  const newest = Math.min(ours.max, theirs.max);
  return newest >= Math.max(ours.min, theirs.min) ? newest : undefined;
}

export function describeMismatch(
  agent: Protocols,
  orchestrator: Protocols,
): { message: string; hint: string } {
  const range = ({ min, max }: Protocols): string => (min === max ? `${min}` : `${min} to ${max}`);
  return {
    message: `The agent speaks protocol ${range(agent)}, and the orchestrator ${range(orchestrator)}`,
    hint:
      agent.min > orchestrator.max
        ? "Upgrade the orchestrator."
        : `Install a newer agent on the device, or upgrade it from an orchestrator that still speaks ${agent.max}.`,
  };
}

export class ProtocolMismatch extends Error {
  override readonly name = "ProtocolMismatch";
}

export function checkVersion(version: unknown): void {
  if (version === PROTOCOL_VERSION) return;
  if (typeof version !== "number") throw new Error("the message names no protocol");
  throw new ProtocolMismatch(`the peer speaks protocol ${version}, not ${PROTOCOL_VERSION}`);
}

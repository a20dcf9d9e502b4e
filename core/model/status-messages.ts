// Some facts about a job, an execution or an upgrade are carried only by its message. This module
// both makes and recognises those messages. They are stored, and agents send some of them, so the
// words that are recognised can't change.

const WAITING = "Waiting";
const PULLING = "Pulling";
const TRYING_AGAIN = "Trying again";
const REPLACED_BY = "Replaced by";

export const WAITING_FOR_NODE: string = `${WAITING} for a node`;
export const WAITING_FOR_MATCH: string = `${WAITING_FOR_NODE} that matches`;
export const WAITING_FOR_BACKOFF: string = `${WAITING} to start again after a backoff`;
const WAITING_TO_SWITCH: string = `${WAITING} to switch, with the new version downloaded`;

export function waitingForNode(obstacles: string): string {
  return `${WAITING_FOR_NODE}: ${obstacles}`;
}

export function isWaitingForNode(message: string): boolean {
  return message.startsWith(WAITING_FOR_NODE);
}

export function waitingSince(reason: string): string {
  return `${WAITING}, since ${reason}`;
}

export function waitingForApproval(reason: string): string {
  return `${WAITING} for approval: ${reason}`;
}

export function waitingForRestart(nodeId: string): string {
  return `${WAITING} for ${nodeId} to start it again`;
}

export function waitingToUpload(reason: string): string {
  return `${WAITING} to upload, since ${reason}`;
}

export function waitingToSwitch(reason: string): string {
  return `${WAITING_TO_SWITCH}: ${reason}`;
}

export function isWaitingToSwitch(message: string): boolean {
  return message.startsWith(WAITING_TO_SWITCH);
}

export function pulling(image: string, progress?: string): string {
  return `${PULLING} ${image}${progress ? `: ${progress}` : ""}`;
}

export function tryingAgain(error: string): string {
  return `${TRYING_AGAIN}: ${error}`;
}

/** Whether the message says why a job or an execution is delayed. */
export function explainsDelay(message: string): boolean {
  return [WAITING, PULLING, TRYING_AGAIN].some((prefix) => message.startsWith(prefix));
}

export function replacedBy(successor: string): string {
  return `${REPLACED_BY} ${successor}`;
}

export function isReplaced(message: string): boolean {
  return message.startsWith(REPLACED_BY);
}

export function runningOn(nodeId: string, suffix = ""): string {
  return `Running on ${nodeId}${suffix}`;
}

export function completedOn(nodeId: string): string {
  return `Completed on ${nodeId}`;
}

/** Whether an execution's message is its state, or starts with its state and its node. */
export function repeatsState(message: string, state: string): boolean {
  return message === state || message.startsWith(`${state} on `);
}

export function runningAfterRevert(revert: string): string {
  return `Running. ${revert}`;
}

/** Whether a job's message says only that the job runs after this revert. */
export function repeatsRevert(message: string, revert: string | undefined): boolean {
  return revert !== undefined && message === runningAfterRevert(revert);
}

/** The reason why an upgrade skips a node that has the version. */
export const NODE_IS_UP_TO_DATE = "already runs it";

export function isSkippedAsUpToDate(reason: string | undefined): boolean {
  return reason === NODE_IS_UP_TO_DATE;
}

import type { JSX } from "preact";
import { executionMessage } from "../../../../core/api/execution-message.ts";
import type { ExecutionView } from "../../../../core/api/replies/index.ts";
import { repeatsState } from "../../../../core/model/status-messages.ts";

const TONES = {
  good: "Completed Idle Healthy Runs",
  busy: "Running Busy Assigned Publishing Starting",
  warn: "Pending Queued Waiting NeedsApproval BidHeld NotNow",
  bad: "Failed Unhealthy Unable",
  held: "Cordoned Draining Drained",
};

const TONE_OF = new Map(
  Object.entries(TONES).flatMap(([tone, states]) =>
    states.split(" ").map((state) => [state, tone]),
  ),
);

export function toneOf(state: string): string {
  return TONE_OF.get(state) ?? "quiet";
}

/** `NeedsApproval` reads as "Needs approval". */
function wordsOf(state: string): string {
  return state.replace(/(?<=[a-z])[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);
}

export function Badge({ state }: { state: string }): JSX.Element {
  return <span class={`badge ${toneOf(state)}`}>{wordsOf(state)}</span>;
}

/** While its node is disconnected, an execution's state is only the last that was known. */
export function ExecutionBadge({ of: { ComputeState } }: { of: ExecutionView }): JSX.Element {
  return <Badge state={ComputeState.Details?.NodeOffline ? "Offline" : ComputeState.Name} />;
}

/** An execution's message, unless it only repeats the badge and the node. */
export function executionDetail(execution: ExecutionView): string | undefined {
  const [state, message] = [execution.ComputeState.Name, executionMessage(execution)];
  return repeatsState(message, state) ? undefined : message;
}

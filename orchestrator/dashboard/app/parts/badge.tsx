import type { JSX } from "preact";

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

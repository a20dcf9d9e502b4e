import { STOPPED, SUSPENDED } from "../engines/engine.ts";

/** Where an execution is in this process. Its record holds what must survive a crash. */
export type ExecutionState =
  /** The node is bidding, or is waiting until the task may start. */
  | "preparing"
  /** A service waits to be restarted by its node. */
  | "pendingRestart"
  | "running"
  /** The task is being stopped, because it is preempted or unhealthy or its trigger stopped it. */
  | "aborting"
  /** A new version is stopping the task. The orchestrator has yet to learn of that. */
  | "replaced"
  /** The orchestrator no longer lists the execution, and its work is being stopped. */
  | "withdrawn"
  | "publishing"
  /** Results that were already packed are published even after a withdrawal. */
  | "publishingWithdrawn"
  /** The work is over. The execution stays while it is listed, so that it can't start twice. */
  | "finished"
  | "removed"
  /** The agent is shutting down. Its next start resumes from the record. */
  | "suspending"
  | "suspended";

export type ExecutionEvent =
  "start" | "publish" | "end" | "abort" | "replace" | "withdraw" | "suspend";

type Transitions = Partial<Record<ExecutionEvent, ExecutionState>>;

const ACTIVE: Transitions = { end: "finished", withdraw: "withdrawn", suspend: "suspending" };

/** A state ignores the events that its row lacks, since an event may come late or twice. */
export const TRANSITIONS: Record<ExecutionState, Transitions> = {
  preparing: { ...ACTIVE, start: "running" },
  pendingRestart: { ...ACTIVE, start: "running", replace: "replaced" },
  running: { ...ACTIVE, publish: "publishing", replace: "replaced", abort: "aborting" },
  aborting: { ...ACTIVE, publish: "publishing", replace: "replaced" },
  replaced: { ...ACTIVE, publish: "publishing" },
  withdrawn: { publish: "publishingWithdrawn", end: "removed", suspend: "suspending" },
  publishing: { ...ACTIVE, withdraw: "publishingWithdrawn" },
  publishingWithdrawn: { end: "removed", suspend: "suspending" },
  finished: { withdraw: "removed", suspend: "suspended" },
  removed: {},
  suspending: { end: "suspended" },
  suspended: {},
};

/** In these states a task must not start. */
export const CANCELLED: readonly ExecutionState[] = ["replaced", "withdrawn", "suspending"];

/** In these states the task is gone, so another copy of its service may start. */
export const TASK_ENDED: readonly ExecutionState[] = [
  "publishing",
  "publishingWithdrawn",
  "finished",
  "removed",
  "suspended",
];

/** The steps of an execution that can be cancelled separately. `task` includes its preparation. */
export type Step = "task" | "packing" | "publishing";

/** A shutdown lets packing finish, so that the task need not run again. */
const CANCELS: Partial<Record<ExecutionEvent, { steps: Step[]; reason?: unknown }>> = {
  abort: { steps: ["task"] },
  replace: { steps: ["task"], reason: STOPPED },
  withdraw: { steps: ["packing", "task"], reason: STOPPED },
  suspend: { steps: ["publishing", "task"], reason: SUSPENDED },
};

/** Holds an execution's state. Only its transitions abort the signals of the steps. */
export class ExecutionStateMachine {
  #state: ExecutionState;
  readonly #controllers: Partial<Record<Step, AbortController>> = {};
  /** A signal is made on first use, since most are never needed and each is slow to make. */
  readonly #reasons: Partial<Record<Step, { reason: unknown }>> = {};
  readonly #waiters = new Map<() => void, readonly ExecutionState[]>();

  constructor(state: ExecutionState) {
    this.#state = state;
  }

  get state(): ExecutionState {
    return this.#state;
  }

  isIn(states: readonly ExecutionState[]): boolean {
    return states.includes(this.#state);
  }

  signalOf(step: Step): AbortSignal {
    const cancelled = this.#reasons[step];
    if (cancelled && !this.#controllers[step]) return AbortSignal.abort(cancelled.reason);
    this.#controllers[step] ??= new AbortController();
    return this.#controllers[step].signal;
  }

  /** Returns false if the state ignores the event. `reason` is the cause of an `abort`. */
  dispatch(event: ExecutionEvent, reason?: unknown): boolean {
    const next = TRANSITIONS[this.#state][event];
    if (!next) return false;
    this.#state = next;
    for (const [resolve, states] of this.#waiters)
      if (states.includes(next) && this.#waiters.delete(resolve)) resolve();
    const cancels = CANCELS[event];
    for (const step of cancels?.steps ?? []) {
      this.#reasons[step] ??= { reason: cancels?.reason ?? reason };
      this.#controllers[step]?.abort(cancels?.reason ?? reason);
    }
    return true;
  }

  /** Resolves once the execution is in one of the states. */
  async until(states: readonly ExecutionState[]): Promise<void> {
    if (!this.isIn(states))
      await new Promise<void>((resolve) => this.#waiters.set(resolve, states));
  }
}

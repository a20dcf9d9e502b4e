import { messageOf } from "../../core/model/errors.ts";
import type { Desired } from "../../core/protocol/messages.ts";
import { keys } from "../journal.ts";
import { type ExecutionContext, type ExecutionRecord, LocalExecution } from "./local-execution.ts";

/** Makes the executions on this node match the orchestrator's desired set. */
export class Supervisor {
  readonly #context: ExecutionContext;
  readonly #executions = new Map<string, { execution: LocalExecution; life: Promise<void> }>();

  constructor(context: ExecutionContext) {
    this.#context = context;
  }

  get holding(): string[] {
    return [...this.#executions.keys()];
  }

  /** Takes up what was under way when the agent last stopped. It needs no link. */
  async resume(): Promise<void> {
    const { journal, runner } = this.#context;
    const prefix = keys.execution();
    const stored = await journal.store.list<ExecutionRecord>({ prefix });
    const records = stored.map(({ key, value }) => ({
      id: key.slice(prefix.length),
      record: value,
    }));
    await runner.recover(
      records.flatMap(({ id, record }) =>
        record.phase === "running" && !record.isWithdrawn
          ? [{ executionId: id, run: record.run }]
          : [],
      ),
      records.filter(({ record }) => record.phase === "delivering").map(({ id }) => id),
    );
    for (const { id, record } of records) this.#add(id, (execution) => execution.resume(record));
  }

  /** Answers false if the set lists an execution whose assignment never arrived. */
  follow({ bid, run, approved, assignments }: Desired): boolean {
    const listed = new Set([...bid, ...run]);
    for (const [id, { execution }] of this.#executions) if (!listed.has(id)) execution.withdraw();
    for (const assignment of assignments) {
      const id = assignment.execution.executionId;
      if (!this.#executions.has(id)) this.#add(id, (execution) => execution.begin(assignment));
    }
    for (const id of approved) this.#executions.get(id)?.execution.approve();
    for (const id of run) this.#executions.get(id)?.execution.accept();
    return [...listed].every((id) => this.#executions.has(id));
  }

  async close(): Promise<void> {
    const all = [...this.#executions.values()];
    for (const { execution } of all) execution.suspend();
    await Promise.all(all.map(({ life }) => life));
  }

  #add(id: string, start: (execution: LocalExecution) => Promise<void>): void {
    const execution = new LocalExecution(id, this.#context);
    const life = start(execution).then(
      () => void this.#executions.delete(id),
      // It stays held: forgetting it would let a repeated assignment start it a second time.
      (error: unknown) => {
        this.#context.logger.error(
          { executionId: id, error: messageOf(error) },
          "An execution broke off",
        );
      },
    );
    this.#executions.set(id, { execution, life });
  }
}

import { DunlinError } from "../../core/base/errors.ts";
import { listSome, quote } from "../../core/base/messages.ts";
import type { Execution, ExecutionRef } from "../../core/model/execution.ts";
import { childNamePrefix, type Job, shortId } from "../../core/model/job.ts";
import { belongsTo } from "../../core/model/rollout.ts";
import type { JobVersionRef } from "../../core/model/workflow.ts";
import type { Store } from "../../core/platform/store.ts";
import type { HistoryEvent } from "../scheduler/plan/history.ts";
import type { AuditEntry } from "./audit.ts";
import { keys } from "./layout.ts";
import { pagesUnder, valuesUnder } from "./pages.ts";

/** The most records that one page scans. At this limit the page is short, and `hasMore` is set. */
const SCANNED_PER_PAGE_MAX = 10_000;

export interface PageRequest<T> {
  limit: number;
  /** The previous page's cursor. */
  after?: string;
  reverse?: boolean;
  accept?(item: T): boolean;
}

export interface Page<T> {
  items: T[];
  cursor: string | undefined;
  hasMore: boolean;
}

/** Reads what has been committed. */
export class Records {
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
  }

  job(jobId: string): Promise<Job | undefined> {
    return this.#store.get(keys.job(jobId));
  }

  async jobNamed(namespace: string, name: string): Promise<Job | undefined> {
    const jobId = await this.#store.get<string>(keys.jobByName(namespace, name));
    return jobId === undefined ? undefined : this.job(jobId);
  }

  /** The jobs that a cron batch or ops job has fired, in no particular order. */
  async childrenOf(parent: Job): Promise<Job[]> {
    const { id, spec } = parent;
    // The index holds names in base64, whose last character may change with the byte that follows.
    const prefix = keys.jobByName(spec.Namespace, childNamePrefix(parent)).slice(0, -1);
    const fired: Job[] = [];
    for (const jobId of await valuesUnder<string>(this.#store, prefix)) {
      const job = await this.job(jobId);
      if (job?.firedBy === id) fired.push(job);
    }
    return fired;
  }

  /** Finds a job by its ID, by its name in the namespace, or by the start of its ID. */
  async findJob(
    reference: string,
    namespace: string,
    isVisible: (job: Job) => boolean,
  ): Promise<Job> {
    const isIdLike = /^[\w-]{1,64}$/.test(reference);
    const exact = isIdLike ? await this.job(reference) : undefined;
    if (exact && isVisible(exact)) return exact;
    const named = await this.jobNamed(namespace, reference);
    if (named && isVisible(named)) return named;

    const prefix = keys.job(reference.startsWith("j-") ? reference : `j-${reference}`);
    const jobs = isIdLike ? (await this.page(prefix, { limit: 5, accept: isVisible })).items : [];
    if (jobs.length > 1) {
      const ids = jobs.map(({ id }) => shortId(id));
      throw new DunlinError(
        "BadRequest",
        `Several jobs start with ${quote(reference)}, among them ${listSome(ids, ids.length)}`,
        "Give more of the ID.",
      );
    }
    if (jobs[0]) return jobs[0];
    throw new DunlinError(
      "NotFound",
      `No job has the ID ${quote(reference)}, or that name in the namespace ${quote(namespace)}`,
      "See them all with `dunlin job list`.",
    );
  }

  /** The job as it was at the end of the given version. */
  async jobVersion(latest: Job, version: number): Promise<Job | undefined> {
    if (version === latest.version) return latest;
    return this.#store.get(keys.supersededJob(latest.id, version));
  }

  async jobAt({ jobId, version }: JobVersionRef): Promise<Job | undefined> {
    const latest = await this.job(jobId);
    return latest && this.jobVersion(latest, version);
  }

  /** The latest stored version of a workflow that has this job as a run of one of its steps. */
  async workflowOfStep(jobId: string): Promise<Job | undefined> {
    const workflow = await this.#store.get<JobVersionRef>(keys.workflowOfStep(jobId));
    return workflow && this.jobAt(workflow);
  }

  /** The version of the job that the execution was placed for. */
  jobOf({ jobId, jobVersion }: ExecutionRef): Promise<Job | undefined> {
    return this.jobAt({ jobId, version: jobVersion });
  }

  execution(ref: ExecutionRef): Promise<Execution | undefined> {
    return this.#store.get(keys.execution(ref));
  }

  /** The executions of one version of the job, or of all versions, oldest first. */
  async executions(jobId: string, version?: number): Promise<Execution[]> {
    const executions: Execution[] = [];
    // Parsing a large job's records in one piece would hold up every other request.
    for await (const page of pagesUnder<Execution>(this.#store, keys.executions(jobId, version)))
      for (const { value } of page) executions.push(value);
    return executions.sort((a, b) => a.sequence - b.sequence);
  }

  /** A version's executions, with those that it carried over from earlier versions, oldest first. */
  async executionsOf(job: Job): Promise<Execution[]> {
    const versions = [...(job.carried ?? []), job].map(({ version }) => version);
    const all = await Promise.all(versions.map((version) => this.executions(job.id, version)));
    return all
      .flat()
      .filter((each) => belongsTo(job, each))
      .sort((a, b) => a.sequence - b.sequence);
  }

  /** The job's versions, oldest first. */
  async versions(latest: Job): Promise<Job[]> {
    return [...(await valuesUnder<Job>(this.#store, keys.supersededJob(latest.id))), latest];
  }

  history(
    jobId: string,
    version: number | undefined,
    request: PageRequest<HistoryEvent>,
  ): Promise<Page<HistoryEvent>> {
    return this.page(keys.events(jobId, version), request);
  }

  jobs(orderBy: "created_at" | "modified_at", request: PageRequest<Job>): Promise<Page<Job>> {
    const index = orderBy === "created_at" ? keys.jobByCreation() : keys.jobByChange();
    return this.#page(index, request, (jobId) => this.job(jobId as string));
  }

  audit(request: PageRequest<AuditEntry>): Promise<Page<AuditEntry>> {
    return this.page(keys.auditEntry(), request);
  }

  /** A page of the records that are stored under a prefix. */
  page<T>(prefix: string, request: PageRequest<T>): Promise<Page<T>> {
    return this.#page(prefix, request, async (value) => value as T);
  }

  async liveJobs(): Promise<Job[]> {
    const jobIds = await valuesUnder<string>(this.#store, keys.liveJob());
    const jobs = await Promise.all(jobIds.map((jobId) => this.job(jobId)));
    return jobs.filter((job) => job !== undefined);
  }

  async #page<T>(
    prefix: string,
    { limit, after, reverse, accept = () => true }: PageRequest<T>,
    load: (value: unknown) => Promise<T | undefined>,
  ): Promise<Page<T>> {
    const items: T[] = [];
    let cursor = after;
    let batchSize = limit + 1;
    for (let scanned = 0; scanned < SCANNED_PER_PAGE_MAX; batchSize = Math.max(batchSize, 256)) {
      const from: string | undefined = cursor === undefined ? undefined : prefix + cursor;
      const entries = await this.#store.list({ prefix, after: from, reverse, limit: batchSize });
      const loaded = await Promise.all(entries.map(({ value }) => load(value)));
      for (const [index, { key }] of entries.entries()) {
        const item = loaded[index];
        if (item !== undefined && accept(item)) {
          if (items.length === limit) return { items, cursor, hasMore: true };
          items.push(item);
        }
        cursor = key.slice(prefix.length);
      }
      if (entries.length < batchSize) return { items, cursor, hasMore: false };
      scanned += entries.length;
    }
    return { items, cursor, hasMore: true };
  }
}

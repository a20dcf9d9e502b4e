import type { IncomingMessage } from "node:http";
import type { Duplex, Readable } from "node:stream";
import type {
  ApiTokenView,
  AppliedJobView,
  ApplyReply,
  AuditView,
  BundleView,
  CallerView,
  CheckUpReply,
  ComparisonReply,
  DecisionReply,
  DiffReply,
  EventView,
  ExecutionView,
  FailedChangeReply,
  FailedMessagesReply,
  FileListing,
  FileWriteReply,
  FleetReply,
  ForwardReply,
  InstallerReply,
  InterpreterView,
  JobReply,
  JobSetStopReply,
  JobView,
  JoinTokenView,
  Listing,
  Missing,
  NodeChangeReply,
  NodeExecution,
  NodeListing,
  NodeLogReply,
  NodeOutcome,
  NodeStateView,
  NotificationView,
  OutcomeGroup,
  OutcomeListing,
  PartReply,
  PlanReply,
  PreemptionReply,
  QueryReply,
  QueueListing,
  QueueReply,
  RestoreReply,
  ResultView,
  RolloutReply,
  ScalingReply,
  SecretView,
  StateResetReply,
  StatesReply,
  SubmitReply,
  TallyView,
  TriggerSample,
  UndownloadedView,
  UpgradeReply,
  UpgradeView,
  ValidationReply,
  VersionView,
  VitalsReply,
} from "../../core/api/replies/index.ts";
import { parseDuration } from "../../core/base/duration.ts";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import type { Frame } from "../../core/base/frames.ts";
import { hasEnded } from "../../core/model/job.ts";
import type { RolloutAction } from "../../core/model/rollout.ts";
import type { Signature } from "../../core/model/upgrade.ts";
import { ApiConnection, type ConnectionOptions, type Content, type Query } from "./connection.ts";
import type * as input from "./inputs.ts";
import { resumingEvents, type StreamItem } from "./resuming-events.ts";
import { resumingLog } from "./resuming-log.ts";
import { OUTAGE_BACKOFF, OUTAGE_FAILURES_MAX, type RetryPolicy, retryRequest } from "./retry.ts";
import { sendJob } from "./send-job.ts";

interface TokenViews {
  "join-tokens": JoinTokenView;
  tokens: ApiTokenView;
}

export type TokenKind = keyof TokenViews;

/** Options for a reply that may wait on a node or on a large archive. */
const NO_TIMEOUT = { graceMs: Number.POSITIVE_INFINITY };
/** Options for a request that the orchestrator forwards to nodes. */
const NODE_QUERY = { graceMs: 30_000 };
/** A large state takes many queries, perhaps over a slow link. */
const STATE_QUERY = { graceMs: 600_000 };

/** A typed client for the orchestrator's API. */
export class DunlinClient {
  readonly #api: ApiConnection;

  constructor(url: string, options?: ConnectionOptions) {
    this.#api = new ApiConnection(url, options);
  }

  /** Submits a job with its files. If the reply is lost, the request is repeated with the same key. */
  submit(
    job: input.JobSource,
    uploads?: input.Uploads,
    { idempotencyKey = crypto.randomUUID(), ...options }: input.SubmitOptions = {},
  ): Promise<SubmitReply> {
    return sendJob(this.#api, "jobs", job, uploads, {
      idempotencyKey,
      ...options,
      isRepeatable: true,
      stores: true,
      checksFirst: true,
    });
  }

  /** Submits a job, and waits until it has ended, however it ends. */
  async run(job: input.JobSource, uploads?: input.Uploads): Promise<JobReply> {
    const { JobID, JobVersion } = await this.submit(job, uploads);
    return this.waitForEnd(JobID, { job_version: JobVersion });
  }

  /** Waits until a job has ended, even across a restart of the orchestrator. */
  async waitForEnd(id: string, version: input.OneJob = {}): Promise<JobReply> {
    const query: input.JobQuery = { ...version, include: ["executions"] };
    const policy: RetryPolicy = {
      backoff: OUTAGE_BACKOFF,
      shouldRetry: (error, failures) =>
        error instanceof DunlinError && error.retryable && failures <= OUTAGE_FAILURES_MAX,
    };
    // If this first request fails, a wrong address is more likely than an outage.
    let reply = await this.job(id, query);
    while (!hasEnded(reply.Job.State.StateType))
      reply = await retryRequest(policy, () => this.job(reply.Job.ID, { ...query, wait: "60s" }));
    return reply;
  }

  /** Runs SQL on the fleet. The reply lists the nodes that it lacks. An abort stops the query. */
  query(request: input.QueryInput, { signal }: { signal?: AbortSignal } = {}): Promise<QueryReply> {
    const content = { ...NO_TIMEOUT, body: Buffer.from(JSON.stringify(request)), signal };
    return this.#api.json<QueryReply>("POST", "/api/v1/query", {}, content).catch((error) => {
      throw signal?.aborted ? signal.reason : error;
    });
  }

  validate(job: input.JobSource, uploads?: input.Uploads): Promise<ValidationReply> {
    return sendJob(this.#api, "jobs/validate", job, uploads);
  }

  /** Compares a job with the stored job of the same name. */
  compare(job: input.JobSource, uploads?: input.Uploads): Promise<ComparisonReply> {
    return sendJob(this.#api, "jobs/diff", job, uploads);
  }

  /** Submits a named job, unless it has been applied in this form. */
  apply(
    job: input.JobSource,
    uploads?: input.Uploads,
    {
      applySet,
      dryRun,
      force,
      adopt,
      plannedQueues,
      scriptsDigest,
      ...options
    }: input.ApplyOptions = {},
  ): Promise<ApplyReply> {
    const query = {
      apply_set: applySet,
      dry_run: dryRun,
      force,
      adopt,
      planned_queues: plannedQueues,
      scripts_digest: scriptsDigest,
    };
    return sendJob(this.#api, "jobs/apply", job, uploads, {
      ...options,
      query,
      isRepeatable: true,
      stores: !dryRun,
    });
  }

  /** The jobs that an apply set has applied and not pruned. */
  appliedJobs(applySet: string): Promise<AppliedJobView[]> {
    return this.#items(itemPath("apply-sets", applySet));
  }

  /** Stops a job that the set applied, and takes it out of the set. */
  prune(
    applySet: string,
    job: { Namespace: string; Name: string; JobVersion?: number },
  ): Promise<{ EvaluationID: string }> {
    return this.#api.submit("POST", `${itemPath("apply-sets", applySet)}/prune`, job);
  }

  executions(id: string, query: input.VersionsQuery = {}): Promise<ExecutionView[]> {
    return this.#items(`${jobPath(id)}/executions`, query);
  }

  /** Lists a job's events, oldest first. */
  async history(id: string, query: input.VersionsQuery = {}): Promise<EventView[]> {
    // In forward order, the API offers a next page until the job ends.
    const events = await this.#items<EventView>(`${jobPath(id)}/history`, {
      ...query,
      reverse: true,
    });
    return events.reverse();
  }

  fleet(query: input.NodesQuery & { search?: string } = {}): Promise<FleetReply> {
    return this.#api.json("GET", "fleet", query);
  }

  async vitals(name: string): Promise<VitalsReply["Items"]> {
    return this.#unpaged(`${itemPath("nodes", name)}/vitals`);
  }

  nodeExecutions(name: string): Promise<NodeExecution[]> {
    return this.#items(`${itemPath("nodes", name)}/executions`);
  }

  caller(): Promise<CallerView> {
    return this.#api.json("GET", "caller");
  }

  version(): Promise<{ GitVersion: string }> {
    return this.#api.json("GET", "/api/v1/agent/version");
  }

  readiness(): Promise<{ Status: "OK" | "NotReady"; Checks: { Store: boolean; Broker: boolean } }> {
    return this.#api.json("GET", "/readyz", {}, { alsoStatus: 503 });
  }

  openApi(): Promise<Record<string, unknown>> {
    return this.#api.json("GET", "/api/v1/openapi.json");
  }

  jobSchema(): Promise<Record<string, unknown>> {
    return this.#api.json("GET", "/api/v1/job.schema.json");
  }

  /** For a workflow, this plans one step, by default the first. */
  plan(job: input.JobSource, uploads?: input.Uploads, step?: string): Promise<PlanReply> {
    return sendJob(this.#api, "jobs/plan", job, uploads, { ...NODE_QUERY, query: { step } });
  }

  async job(id: string, query: input.JobQuery = {}): Promise<JobReply> {
    return this.#api.json("GET", jobPath(id), query, { graceMs: parseDuration(query.wait || "0") });
  }

  /** A `limit` of 0 lists all jobs. */
  jobs(query: input.JobsQuery = {}, limit = 0): Promise<JobView[]> {
    return this.#items("jobs", query, limit);
  }

  async stop(id: string, reason?: string): Promise<{ EvaluationID: string }> {
    return this.#api.json("DELETE", jobPath(id), { reason });
  }

  rerun(id: string, OnlyFailed = false): Promise<SubmitReply> {
    return this.#api.submit("PUT", `${jobPath(id)}/rerun`, { OnlyFailed });
  }

  versions(id: string): Promise<VersionView[]> {
    return this.#items(`${jobPath(id)}/versions`);
  }

  diff(id: string, from?: number): Promise<DiffReply> {
    return this.#api.json("GET", `${jobPath(id)}/diff`, { from });
  }

  revert(id: string, JobVersion?: number): Promise<SubmitReply> {
    return this.#api.submit("PUT", `${jobPath(id)}/revert`, { JobVersion });
  }

  rollout(id: string): Promise<RolloutReply> {
    return this.#api.json("GET", `${jobPath(id)}/rollout`, { limit: 1000 });
  }

  steerRollout(id: string, Action: RolloutAction, All?: boolean): Promise<RolloutReply> {
    return this.#api.submit("PUT", `${jobPath(id)}/rollout`, { Action, All });
  }

  trigger(id: string): Promise<TallyView[]> {
    return this.#items(`${jobPath(id)}/trigger`);
  }

  /** A trigger's figures for each minute of the last four hours, in total or on one node. */
  triggerHistory(id: string, node?: string): Promise<TriggerSample[]> {
    return this.#unpaged(`${jobPath(id)}/trigger/history`, { node });
  }

  /** Lists the messages that a trigger's runs failed on. A `limit` of 0 lists them all. */
  failedMessages(
    id: string,
    { node, limit = 0 }: { node?: string; limit?: number } = {},
  ): Promise<Omit<FailedMessagesReply, "NextToken">> {
    return this.#fromNodes(`${jobPath(id)}/trigger/failed`, node, limit, NODE_QUERY);
  }

  replayFailedMessages(id: string, node?: string): Promise<FailedChangeReply> {
    return this.#api.json("POST", `${jobPath(id)}/trigger/failed/replay`, { node }, NODE_QUERY);
  }

  discardFailedMessages(id: string, node?: string): Promise<FailedChangeReply> {
    return this.#api.json("DELETE", `${jobPath(id)}/trigger/failed`, { node }, NODE_QUERY);
  }

  /** Gets a handler's state from each of its nodes. */
  handlerStates(id: string, node?: string): Promise<Omit<StatesReply, "NextToken">> {
    return this.#fromNodes(`${jobPath(id)}/trigger/state`, node, 0, STATE_QUERY);
  }

  resetHandlerStates(id: string, node?: string): Promise<StateResetReply> {
    return this.#api.json("DELETE", `${jobPath(id)}/trigger/state`, { node }, NODE_QUERY);
  }

  /** Joins the pages of a list that the orchestrator asks the nodes for. */
  async #fromNodes<Item>(
    path: string,
    node: string | undefined,
    limit: number,
    wait: { graceMs: number },
  ): Promise<{ Items: Item[]; Missing: Missing }> {
    const Missing: Missing = [];
    const itemsOf = (page: { Items: Item[]; Missing: Missing; NextToken: string }): Item[] => {
      Missing.push(...page.Missing);
      return page.Items;
    };
    return { Items: await this.#api.pages(path, { node }, limit, itemsOf, wait), Missing };
  }

  queues(): Promise<QueueListing> {
    return this.#api.json("GET", "queues");
  }

  queue(name: string): Promise<QueueReply> {
    return this.#api.json("GET", itemPath("queues", name));
  }

  /** Updates a queue, or creates it. */
  setQueue(name: string, fields: input.QueueFields = {}): Promise<QueueReply> {
    return this.#api.submit("PUT", itemPath("queues", name), fields);
  }

  async deleteQueue(name: string): Promise<void> {
    await this.#api.json("DELETE", itemPath("queues", name));
  }

  move(id: string, move: input.JobMove): Promise<JobReply> {
    return this.#api.submit("PUT", `${jobPath(id)}/move`, move);
  }

  preempt(id: string, Reason?: string): Promise<PreemptionReply> {
    return this.#api.submit("PUT", `${jobPath(id)}/preempt`, { Reason });
  }

  stopJobSet(name: string, query: input.JobSetStop = {}): Promise<JobSetStopReply> {
    return this.#api.json("DELETE", itemPath("job-sets", name), query);
  }

  scaling(query: input.ScalingQuery = {}): Promise<ScalingReply["Items"]> {
    return this.#unpaged("scaling", query);
  }

  setSecret(name: string, value: Uint8Array): Promise<SecretView> {
    return this.#api.json("PUT", itemPath("secrets", name), {}, { body: value });
  }

  secrets(): Promise<SecretView[]> {
    return this.#items("secrets");
  }

  async deleteSecret(name: string): Promise<void> {
    await this.#api.json("DELETE", itemPath("secrets", name));
  }

  /** Lists notifications, newest first. */
  notifications(job?: string, limit = 0): Promise<NotificationView[]> {
    return this.#items("notifications", { job, reverse: true }, limit);
  }

  async signingKey(request: { Fleet?: boolean; Rotate?: boolean } = {}): Promise<string> {
    return (await this.#api.submit<{ Key: string }>("POST", "notifications/key", request)).Key;
  }

  /** Streams events, and resumes without loss whenever the connection is cut. */
  events(query: input.EventsQuery = {}): AsyncGenerator<StreamItem> {
    return resumingEvents((after) =>
      this.#api.send("GET", this.#api.url("events", { ...query, ...(after && { after }) })),
    );
  }

  async metrics(): Promise<string> {
    return this.#api.textOf(await this.#api.send("GET", new URL("/metrics", this.#api.base)));
  }

  heldBids(): Promise<ExecutionView[]> {
    return this.#items("bids");
  }

  decideBids(id: string, decision: input.BidDecision): Promise<DecisionReply> {
    return this.#api.submit("PUT", `${jobPath(id)}/bids`, decision);
  }

  async outcomeSummary(id: string, query: input.OneJob = {}): Promise<OutcomeGroup[]> {
    return (
      await this.#api.json<OutcomeListing>("GET", `${jobPath(id)}/nodes`, { ...query, limit: 1 })
    ).Summary;
  }

  outcomes(id: string): Promise<NodeOutcome[]> {
    return this.#api.pages(`${jobPath(id)}/nodes`, {}, 0, (page: OutcomeListing) => page.Items);
  }

  /** Lists the results of that version. For a job with a trigger, lists those of all stored runs. */
  async results(
    { ID, Version, Trigger }: JobView,
    query: input.ResultsQuery = {},
  ): Promise<ResultView[]> {
    return this.#unpaged(`${jobPath(ID)}/results`, {
      ...(!Trigger && { job_version: Version }),
      ...query,
    });
  }

  /** The jobs with results that are kept until they are downloaded. */
  undownloaded(): Promise<UndownloadedView[]> {
    return this.#items("undownloaded");
  }

  /** Permanently deletes a job's undownloaded results. */
  discardUndownloaded(id: string): Promise<UndownloadedView> {
    return this.#api.json("DELETE", `${jobPath(id)}/undownloaded`);
  }

  logs(id: string, query: input.LogsQuery = {}): AsyncGenerator<Frame> {
    return resumingLog(id, query, (more) =>
      this.#api.send("GET", this.#api.url(`${jobPath(id)}/logs`, more), NO_TIMEOUT),
    );
  }

  /** A result counts as downloaded once it is sent whole or, with `confirms`, at {@link confirmDownload}. */
  download(
    url: string,
    { confirms = false, range }: { confirms?: boolean; range?: string } = {},
  ): Promise<IncomingMessage> {
    const link = this.#resultLink(url);
    if (confirms) link.searchParams.set("confirms", "true");
    return this.#api.send("GET", link, {
      ...NO_TIMEOUT,
      headers: range ? { range } : undefined,
      alsoStatus: 206,
    });
  }

  /** Confirms that a result is saved, so that retention may remove it. */
  async confirmDownload(url: string): Promise<void> {
    await this.#api.textOf(await this.#api.send("POST", this.#resultLink(url)));
  }

  /** Gets the S3 URL that a result's link redirects to. The URL is valid for a minute. */
  async redirectOf(url: string): Promise<string> {
    const response = await this.#api.send("GET", this.#resultLink(url), { alsoStatus: 302 });
    response.destroy();
    return response.headers.location ?? url;
  }

  /** The request carries the token, so it goes to the orchestrator whatever host the link names. */
  #resultLink(url: string): URL {
    const { pathname, search } = new URL(url);
    return new URL(this.#api.base.origin + pathname + search);
  }

  nodes(query: input.NodesQuery = {}, limit = 0): Promise<NodeStateView[]> {
    return this.#api.pages("nodes", query, limit, (page: NodeListing) => page.Nodes);
  }

  async node(name: string): Promise<NodeStateView> {
    return (await this.#api.json<{ Node: NodeStateView }>("GET", itemPath("nodes", name))).Node;
  }

  changeNode(name: string, change: input.NodeChange): Promise<NodeChangeReply> {
    return this.#api.submit("PUT", itemPath("nodes", name), change);
  }

  async arrangeNode<What extends keyof input.NodeOverrideFields>(
    name: string,
    what: What,
    fields?: input.NodeOverrideFields[What],
  ): Promise<NodeStateView> {
    const path = `${itemPath("nodes", name)}/${what}`;
    return (await this.#api.submit<{ Node: NodeStateView }>("PUT", path, fields ?? {})).Node;
  }

  nodeLogs(name: string, query: { lines?: number; after?: string } = {}): Promise<NodeLogReply> {
    return this.#api.json("GET", `${itemPath("nodes", name)}/logs`, query, NODE_QUERY);
  }

  async checkNode(name: string): Promise<CheckUpReply["Items"]> {
    return this.#unpaged(`${itemPath("nodes", name)}/doctor`, {}, NODE_QUERY);
  }

  /** Lists a directory on a node, or without a path the paths that the node allows. */
  async nodeFiles(
    name: string,
    path?: string,
    { isFirstPageOnly = false } = {},
  ): Promise<Omit<FileListing, "NextToken">> {
    const route = `${itemPath("nodes", name)}/files`;
    const Items: FileListing["Items"] = [];
    for (let next_token: string | undefined; ; ) {
      const query: Query = { path, next_token };
      const { NextToken, ...page } = await this.#api.json<FileListing>("GET", route, query);
      Items.push(...page.Items);
      if (!NextToken || isFirstPageOnly) return { ...page, Items };
      next_token = NextToken;
    }
  }

  /** With `resume`, the status is 206 if the file is unchanged and only its rest follows. */
  readNodeFile(
    name: string,
    path: string,
    resume?: input.FileResumption,
  ): Promise<IncomingMessage> {
    const url = this.#api.url(`${itemPath("nodes", name)}/files/content`, { path });
    const headers = resume && { Range: `bytes=${resume.offset}-`, "If-Range": resume.tag };
    return this.#api.send("GET", url, { headers, alsoStatus: 206 });
  }

  /** Replaces a file on a node, once all of it is there. `mode` applies to a new file. */
  writeNodeFile(
    name: string,
    path: string,
    body: Uint8Array | Readable,
    { bytes, mode }: { bytes?: number; mode?: number } = {},
  ): Promise<FileWriteReply> {
    const query = { path, mode: mode?.toString(8).padStart(4, "0") };
    const headers = bytes === undefined ? undefined : { "Content-Length": String(bytes) };
    const route = `${itemPath("nodes", name)}/files/content`;
    return this.#api.json("PUT", route, query, { ...NO_TIMEOUT, headers, body });
  }

  /** Opens one TCP connection through a node. */
  forward(target: input.ForwardTarget): Promise<Duplex> {
    return this.#api.dialTunnel(this.#api.url(...forwardRoute(target)));
  }

  /** Says where `forward` would connect to, without connecting. */
  checkForward(target: input.ForwardTarget): Promise<ForwardReply> {
    return this.#api.json("GET", ...forwardRoute(target));
  }

  /** Stores the interpreter that new jobs of the engine `name` get. */
  setInterpreter(
    name: string,
    body: Uint8Array,
    { onSent }: Pick<input.SubmitOptions, "onSent"> = {},
  ): Promise<InterpreterView> {
    return this.#api.json(
      "PUT",
      itemPath("interpreters", name),
      {},
      { body, onSent, isRepeatable: true },
    );
  }

  interpreters(): Promise<InterpreterView[]> {
    return this.#items("interpreters");
  }

  async removeInterpreter(name: string): Promise<void> {
    await this.#api.json("DELETE", itemPath("interpreters", name));
  }

  addBundlePart(body: Uint8Array): Promise<PartReply> {
    return this.#api.json("POST", "bundle-parts", {}, { body, isRepeatable: true });
  }

  addBundle(Manifest: string, signed?: Signature): Promise<BundleView> {
    const Signature = signed && { PublicKey: signed.publicKey, Signature: signed.signature };
    return this.#api.submit("POST", "bundles", { Manifest, Signature });
  }

  bundles(): Promise<BundleView[]> {
    return this.#items("bundles");
  }

  async removeBundles(version: string): Promise<void> {
    await this.#api.json("DELETE", itemPath("bundles", version));
  }

  installer(version?: string): Promise<InstallerReply> {
    return this.#api.json("GET", "installer", { version });
  }

  beginUpgrade(request: input.UpgradeRequest): Promise<UpgradeReply> {
    return this.#api.submit("POST", "upgrades", request);
  }

  upgrades(): Promise<UpgradeView[]> {
    return this.#items("upgrades");
  }

  upgrade(id: number | string): Promise<UpgradeReply> {
    return this.#api.json("GET", itemPath("upgrades", String(id)), { limit: 1000 });
  }

  steerUpgrade(id: number | string, Action: input.UpgradeAction): Promise<UpgradeReply> {
    return this.#api.submit("PUT", itemPath("upgrades", String(id)), { Action });
  }

  createToken<Kind extends TokenKind>(
    kind: Kind,
    fields: input.TokenFields[Kind],
  ): Promise<TokenViews[Kind] & { Token: string }> {
    return this.#api.submit("POST", kind, fields);
  }

  tokens<Kind extends TokenKind>(kind: Kind): Promise<TokenViews[Kind][]> {
    return this.#items(kind);
  }

  async revokeToken(kind: TokenKind, id: string): Promise<void> {
    await this.#api.json("DELETE", itemPath(kind, id));
  }

  /** Lists the audit log, newest first. */
  audit(limit = 0): Promise<AuditView[]> {
    return this.#items("audit", { reverse: true }, limit);
  }

  backup(): Promise<IncomingMessage> {
    return this.#api.send("POST", this.#api.url("backup"), NO_TIMEOUT);
  }

  restore(archive: Readable): Promise<RestoreReply> {
    return this.#api.json("POST", "restore", {}, { ...NO_TIMEOUT, body: archive });
  }

  async isAlive(): Promise<boolean> {
    const request = this.#api.send("GET", new URL("/api/v1/agent/alive", this.#api.base));
    return request.then(
      (response) => Boolean(response.resume()),
      () => false,
    );
  }

  #items<Item>(path: string, query: Query = {}, limit = 0): Promise<Item[]> {
    return this.#api.pages(path, query, limit, (page: Listing<Item>) => page.Items);
  }

  async #unpaged<Item>(path: string, query?: Query, content?: Content): Promise<Item[]> {
    return (await this.#api.json<Listing<Item>>("GET", path, query, content)).Items;
  }
}

function jobPath(id: string): string {
  return itemPath("jobs", id);
}

/** A URL would treat `.` or `..` as a relative path segment. */
function itemPath(collection: string, name: string): string {
  if (/^\.{0,2}$/.test(name))
    throw invalid("That is not an ID or a name", "List them, and give one of those.");
  return `${collection}/${encodeURIComponent(name)}`;
}

function forwardRoute(target: input.ForwardTarget): [path: string, query: Query] {
  return "job" in target
    ? [`${itemPath("jobs", target.job)}/forward`, { port: target.port, node: target.node }]
    : [`${itemPath("nodes", target.node)}/forward`, { to: target.to }];
}

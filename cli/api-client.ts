import { type IncomingMessage, request } from "node:http";
import { text } from "node:stream/consumers";
import { codeOf, DunlinError, invalid, messageOf } from "../core/model/errors.ts";
import { type Frame, FrameDecoder } from "../core/model/frames.ts";
import type { DecisionReply } from "../orchestrator/api/bid-routes.ts";
import type { Uploads } from "../orchestrator/api/inline-content.ts";
import type { OutcomeListing } from "../orchestrator/api/job-node-routes.ts";
import type { JobReply, Listing, ResultView, SubmitReply } from "../orchestrator/api/job-routes.ts";
import type { NodeOutcome, OutcomeGroup } from "../orchestrator/api/node-outcomes.ts";
import type { NodeListing } from "../orchestrator/api/node-routes.ts";
import type { NodeStateView } from "../orchestrator/api/node-view.ts";
import type { PlanReply } from "../orchestrator/api/plan-route.ts";
import type { ExecutionView, JobView } from "../orchestrator/api/views.ts";
import type { ErrorBody } from "../orchestrator/http/errors.ts";
import type { ClientFlags } from "./options.ts";
import { checkUploadSize } from "./user-files.ts";

export type Query = Record<string, string | number | boolean | string[] | undefined>;

const PAGE_SIZE_MAX = 1000;

export function clientFor({ api, apiPort, namespace, jobVersion }: ClientFlags): ApiClient {
  return new ApiClient(api ?? `http://127.0.0.1:${apiPort}`, {
    namespace,
    job_version: jobVersion,
  });
}

/**
 * The orchestrator's API, typed. It uses `node:http` because Node's `fetch` gives up on a reply
 * that is quiet for five minutes, as a followed log may well be.
 */
export class ApiClient {
  readonly #base: URL;
  /** Goes with every request. */
  readonly #scope: Query;

  constructor(url: string, scope: Query = {}) {
    const full = url.includes("://") ? url : `http://${url}`;
    if (!full.startsWith("http://") || !URL.canParse(full)) {
      throw invalid(`${url} is not the API's address`, "Write it like http://127.0.0.1:1234.");
    }
    this.#base = new URL(full);
    this.#scope = scope;
  }

  /** Sends a job's text with the files that it names. */
  submit(job: Uint8Array | string, uploads?: Uploads): Promise<SubmitReply> {
    return this.#sendJob("jobs", job, uploads);
  }

  plan(job: Uint8Array | string, uploads?: Uploads): Promise<PlanReply> {
    return this.#sendJob("jobs/plan", job, uploads);
  }

  job(id: string, query: Query = {}): Promise<JobReply> {
    return this.#json("GET", jobPath(id), query);
  }

  /** A `limit` of 0 gives them all. */
  jobs(query: Query, limit: number): Promise<JobView[]> {
    return this.#pages("jobs", query, limit, (page: Listing<JobView>) => page.Items);
  }

  async stop(id: string, reason?: string): Promise<{ EvaluationID: string }> {
    return this.#json("DELETE", jobPath(id), { reason });
  }

  rerun(id: string, OnlyFailed: boolean): Promise<SubmitReply> {
    return this.#put(`${jobPath(id)}/rerun`, { OnlyFailed });
  }

  heldBids(): Promise<ExecutionView[]> {
    return this.#pages("bids", {}, 0, (page: Listing<ExecutionView>) => page.Items);
  }

  decideBids(id: string, decision: Record<string, string | undefined>): Promise<DecisionReply> {
    return this.#put(`${jobPath(id)}/bids`, decision);
  }

  async outcomeSummary(id: string, query: Query = {}): Promise<OutcomeGroup[]> {
    return (await this.#json<OutcomeListing>("GET", `${jobPath(id)}/nodes`, { ...query, limit: 1 }))
      .Summary;
  }

  outcomes(id: string): Promise<NodeOutcome[]> {
    return this.#pages(`${jobPath(id)}/nodes`, {}, 0, (page: OutcomeListing) => page.Items);
  }

  async results({ ID, Version }: JobView): Promise<ResultView[]> {
    const query = { job_version: Version };
    return (await this.#json<Listing<ResultView>>("GET", `${jobPath(ID)}/results`, query)).Items;
  }

  async *logs(id: string, query: Query = {}): AsyncGenerator<Frame> {
    const response = await this.#send(
      "GET",
      this.#url(`${jobPath(id)}/logs`, { ...query, format: "frames" }),
    );
    const decoder = new FrameDecoder();
    try {
      for await (const chunk of response) yield* decoder.push(chunk as Buffer);
    } catch (error) {
      const hint = `The job is not affected. Read on with \`dunlin job logs -f ${id}\`.`;
      throw new DunlinError(
        "ServiceUnavailable",
        `Lost the orchestrator: ${messageOf(error)}`,
        hint,
      );
    }
  }

  /** Only ever from the orchestrator, whatever address a result claims. */
  download(url: string): Promise<IncomingMessage> {
    const { pathname, search } = new URL(url);
    return this.#send("GET", new URL(this.#base.origin + pathname + search));
  }

  nodes(query: Query = {}, limit = 0): Promise<NodeStateView[]> {
    return this.#pages("nodes", query, limit, (page: NodeListing) => page.Nodes);
  }

  async node(name: string): Promise<NodeStateView> {
    return (await this.#json<{ Node: NodeStateView }>("GET", `nodes/${encodeURIComponent(name)}`))
      .Node;
  }

  async joinToken(): Promise<string> {
    return (await this.#json<{ Token: string }>("POST", "join-tokens")).Token;
  }

  async #sendJob<T>(
    path: string,
    job: Uint8Array | string,
    uploads: Uploads = new Map(),
  ): Promise<T> {
    const form = new FormData();
    form.append("job", new Blob([job as BlobPart]), "job");
    for (const [name, bytes] of uploads) form.append(name, new Blob([bytes as BlobPart]), "upload");
    const encoded = new Response(form);
    const headers = { "Content-Type": encoded.headers.get("Content-Type") ?? "" };
    const body = new Uint8Array(await encoded.arrayBuffer());
    checkUploadSize("What the job names", body.length);
    return readJson(await this.#send("POST", this.#url(path), { headers, body }));
  }

  async #put<T>(path: string, content: object): Promise<T> {
    const body = Buffer.from(JSON.stringify(content));
    return readJson(await this.#send("PUT", this.#url(path), { body }));
  }

  async #pages<Page extends { NextToken: string }, Item>(
    path: string,
    query: Query,
    limit: number,
    itemsOf: (page: Page) => Item[],
  ): Promise<Item[]> {
    const wanted = limit || Number.POSITIVE_INFINITY;
    const items: Item[] = [];
    let token: string | undefined;
    do {
      const size = Math.min(wanted - items.length, PAGE_SIZE_MAX);
      const page: Page = await this.#json("GET", path, {
        ...query,
        limit: size,
        next_token: token,
      });
      items.push(...itemsOf(page));
      token = page.NextToken;
    } while (token && items.length < wanted);
    return items;
  }

  async #json<T>(method: string, path: string, query: Query = {}): Promise<T> {
    return readJson(await this.#send(method, this.#url(path, query)));
  }

  #url(path: string, query: Query = {}): URL {
    const url = new URL(`/api/v1/orchestrator/${path}`, this.#base);
    for (const [name, values] of Object.entries({ ...this.#scope, ...query })) {
      for (const value of [values ?? []].flat()) url.searchParams.append(name, String(value));
    }
    return url;
  }

  async #send(
    method: string,
    url: URL,
    { headers, body }: { headers?: Record<string, string>; body?: Uint8Array } = {},
  ): Promise<IncomingMessage> {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request(url, { method, headers, agent: false }, resolve).on("error", reject).end(body);
    }).catch((error: unknown) => {
      throw new DunlinError(
        "ServiceUnavailable",
        `Can't reach an orchestrator at ${url.origin} (${codeOf(error) ?? messageOf(error)})`,
        "Start one with `dunlin up`, or give its address with --api.",
      );
    });
    if (response.statusCode === 200) return response;
    const {
      Code = "BadRequest",
      Message,
      Hint = "",
    } = await readJson<Partial<ErrorBody>>(response);
    throw new DunlinError(Code, Message ?? `The server answered ${response.statusCode}`, Hint);
  }
}

function jobPath(id: string): string {
  if (/^\.{0,2}$/.test(id))
    throw invalid("That is not a job's ID or name", "See them all with `dunlin job list`.");
  return `jobs/${encodeURIComponent(id)}`;
}

async function readJson<T>(response: IncomingMessage): Promise<T> {
  try {
    return JSON.parse(await text(response)) as T;
  } catch {
    throw new DunlinError(
      "ServiceUnavailable",
      `The server's answer (status ${response.statusCode}) is not a whole one from Dunlin`,
      "Check the address in --api.",
    );
  }
}

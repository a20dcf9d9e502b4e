import type { IncomingMessage } from "node:http";
import type { JobView, ResultView, UndownloadedView } from "../../core/api/replies/index.ts";
import type { Frame } from "../../core/base/frames.ts";
import { jobPath, NO_TIMEOUT } from "./base-client.ts";
import type * as input from "./inputs.ts";
import { resumingLog } from "./resuming-log.ts";
import { SubmissionsClient } from "./submissions-client.ts";

/** The calls for a job's logs and results. */
export class ResultsClient extends SubmissionsClient {
  /** Lists the results of that version. For a job with a trigger, lists those of all stored runs. */
  async results(
    { ID, Version, Trigger }: JobView,
    query: input.ResultsQuery = {},
  ): Promise<ResultView[]> {
    return this.api.unpaged(`${jobPath(ID)}/results`, {
      ...(!Trigger && { job_version: Version }),
      ...query,
    });
  }

  /** The jobs with results that are kept until they are downloaded. */
  undownloaded(): Promise<UndownloadedView[]> {
    return this.api.items("undownloaded");
  }

  /** Permanently deletes a job's undownloaded results. */
  discardUndownloaded(id: string): Promise<UndownloadedView> {
    return this.api.json("DELETE", `${jobPath(id)}/undownloaded`);
  }

  logs(id: string, query: input.LogsQuery = {}): AsyncGenerator<Frame> {
    return resumingLog(id, query, (more) =>
      this.api.send("GET", this.api.url(`${jobPath(id)}/logs`, more), NO_TIMEOUT),
    );
  }

  /** A result counts as downloaded once it is sent whole or, with `confirms`, at {@link confirmDownload}. */
  download(
    url: string,
    { confirms = false, range }: { confirms?: boolean; range?: string } = {},
  ): Promise<IncomingMessage> {
    const link = this.#resultLink(url);
    if (confirms) link.searchParams.set("confirms", "true");
    return this.api.send("GET", link, {
      ...NO_TIMEOUT,
      headers: range ? { range } : undefined,
      alsoStatus: 206,
    });
  }

  /** Confirms that a result is saved, so that retention may remove it. */
  async confirmDownload(url: string): Promise<void> {
    await this.api.textOf(await this.api.send("POST", this.#resultLink(url)));
  }

  /** Gets the S3 URL that a result's link redirects to. The URL is valid for a minute. */
  async redirectOf(url: string): Promise<string> {
    const response = await this.api.send("GET", this.#resultLink(url), { alsoStatus: 302 });
    response.destroy();
    return response.headers.location ?? url;
  }

  /** The request carries the token, so it goes to the orchestrator whatever host the link names. */
  #resultLink(url: string): URL {
    const { pathname, search } = new URL(url);
    return new URL(this.api.base.origin + pathname + search);
  }
}

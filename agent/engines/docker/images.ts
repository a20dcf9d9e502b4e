import type { IncomingMessage } from "node:http";
import { formatDuration } from "../../../core/model/duration.ts";
import { RunError, tellsOfFullDisk } from "../../../core/model/failure.ts";
import { bareHost } from "../../../core/model/hosts.ts";
import { formatBytes } from "../../../core/model/resources.ts";
import type { DockerParams } from "../../../core/model/task.ts";
import { Alarm, type Clock } from "../../../core/platform/clock.ts";
import { resolveBehindProxy, resolveHost } from "../../../core/remote/names.ts";
import type { Outbound } from "../../../core/remote/outbound.ts";
import { UntrustedCertificate } from "../../../core/remote/refusals.ts";
import type { AddressPolicy } from "../../egress/address-policy.ts";
import type { Persevere } from "../../link/persistence.ts";
import { type Cost, costOf, type Unavailable } from "../../sources/source.ts";
import type { Preparation } from "../engine.ts";
import { type DockerApi, DockerRefusal, lostDocker, unlessGone } from "./api.ts";
import { DOCKER_HUB, encodeLogin, loginFor, registryOf } from "./registry-logins.ts";

/** What a host runs beside its own architecture. */
const ALSO_RUNS: Record<string, string> = { arm64: "arm", amd64: "386" };

/** Docker reports in steps, so a slow pull is quiet for longer than a slow download. */
const QUIET_PULL_MS_MAX = 300_000;

/** Progress is told after 5 s, and then less and less often. */
const FIRST_PROGRESS_MS = 5000;

export interface ImagesOptions {
  api: DockerApi;
  addresses: AddressPolicy;
  outbound?: Outbound;
  persevere: Persevere;
  clock: Clock;
  /** Where `docker login` keeps its file. */
  configDirectory: string | undefined;
}

interface PullEvent {
  id?: string;
  status?: string;
  error?: string;
  progressDetail?: { current?: number; total?: number };
}

/** The images on this node. One that is there is never pulled again, so it runs offline. */
export class Images {
  readonly #options: ImagesOptions;

  constructor(options: ImagesOptions) {
    this.#options = options;
  }

  async survey(
    image: string,
    architecture: string,
    signal: AbortSignal,
  ): Promise<Cost | Unavailable> {
    const cached = await this.#inspect(image);
    const built = cached
      ? [cached.Architecture]
      : await this.#architecturesInRegistry(image, signal);
    const refusal = whyForeign(image, built, architecture);
    return refusal ? { refusal } : costOf(cached ? 0 : undefined);
  }

  async ensure(
    { Image: image, Credentials }: DockerParams,
    architecture: string,
    preparation: Preparation,
  ): Promise<void> {
    const { traffic, notify } = preparation;
    let found = await this.#inspect(image);
    if (found) traffic.localBytes += found.Size;
    else {
      notify(`Pulling ${image}`);
      await this.#options.persevere(preparation, (madeProgress) =>
        this.#pull(image, Credentials, preparation, madeProgress),
      );
      found = await this.#inspect(image);
      notify(`Pulled ${image}`);
    }
    const refusal = whyForeign(image, found ? [found.Architecture] : [], architecture);
    if (refusal)
      throw new RunError("InputMissing", `The node ${refusal}`, "Build the image for it too.");
  }

  #inspect(image: string): Promise<{ Architecture: string; Size: number } | undefined> {
    return unlessGone(this.#options.api.json("GET", `/images/${image}/json`));
  }

  async #architecturesInRegistry(image: string, signal: AbortSignal): Promise<string[]> {
    const headers = await this.#admit(image, signal);
    const { Platforms } = await this.#options.api.json<{
      Platforms: { architecture: string }[] | null;
    }>("GET", `/distribution/${image}/json`, { headers, signal });
    // Attestations are listed as platforms too.
    return (Platforms ?? [])
      .map(({ architecture }) => architecture)
      .filter((each) => each && each !== "unknown");
  }

  /** A job chooses the registry, so it is vetted like any address, unless the owner has logged in to it. */
  async #admit(image: string, signal: AbortSignal): Promise<Record<string, string>> {
    const { addresses, outbound, configDirectory } = this.#options;
    const registry = registryOf(image);
    const login = await loginFor(registry, configDirectory);
    if (login) return { "x-registry-auth": login };
    const host = bareHost(new URL(`http://${registry}`).hostname);
    const resolve = outbound?.proxyFor({ host, port: 443 }) ? resolveBehindProxy : resolveHost;
    if (registry !== DOCKER_HUB) addresses.vet(host, await resolve(host, signal));
    return {};
  }

  async #pull(
    image: string,
    credentials: DockerParams["Credentials"],
    { signal, traffic, notify }: Preparation,
    madeProgress: () => void,
  ): Promise<void> {
    const { api, clock } = this.#options;
    const headers = await this.#admit(image, signal);
    if (credentials)
      headers["x-registry-auth"] = encodeLogin({
        serveraddress: registryOf(image),
        username: credentials.Username,
        password: credentials.Password,
      });
    // With no tag at all, Docker would pull every one.
    const fromImage = /[:@][^/]*$/.test(image) ? image : `${image}:latest`;
    const response = await api
      .stream("POST", "/images/create", { query: { fromImage }, headers, signal })
      .catch((error) => {
        throw error instanceof DockerRefusal ? pullFailure(image, error.said) : error;
      });

    const layers = new Map<string, { current: number; total: number }>();
    const sum = (field: "current" | "total"): number =>
      [...layers.values()].reduce((bytes, layer) => bytes + layer[field], 0);
    const [stall, progress] = [new Alarm(clock), new Alarm(clock)];
    const tellProgress = (afterMs: number): void =>
      progress.set(afterMs, () => {
        notify(
          `Pulling ${image}: ${formatBytes(sum("current"))} of at least ${formatBytes(sum("total"))}`,
        );
        tellProgress(2 * afterMs);
      });
    let problem: RunError | undefined;
    const watchForStall = (): void =>
      stall.set(QUIET_PULL_MS_MAX, () => {
        const message = `The pull of ${image} stalled for ${formatDuration(QUIET_PULL_MS_MAX)}`;
        problem = new RunError(
          "TransferStalled",
          message,
          "Check the registry, and the link to it.",
        );
        response.destroy(problem);
      });
    try {
      watchForStall();
      tellProgress(FIRST_PROGRESS_MS);
      for await (const line of linesOf(response)) {
        watchForStall();
        const { id = "", status, error, progressDetail } = JSON.parse(line) as PullEvent;
        if (error) throw pullFailure(image, error);
        const layer = layers.get(id);
        if (status === "Downloading") layers.set(id, { current: 0, total: 0, ...progressDetail });
        if (status === "Download complete" && layer) layer.current = layer.total;
        if (status === "Pull complete") madeProgress();
      }
    } catch (error) {
      signal.throwIfAborted();
      throw problem ?? lostDocker(error);
    } finally {
      stall.clear();
      progress.clear();
      traffic.fetchedBytes += sum("current");
    }
  }
}

async function* linesOf(response: IncomingMessage): AsyncGenerator<string> {
  let rest = "";
  for await (const chunk of response.setEncoding("utf8")) {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop() ?? "";
    yield* lines.filter((line) => line.trim() !== "");
  }
}

function whyForeign(image: string, built: string[], own: string): string | undefined {
  if (built.length === 0 || built.some((each) => each === own || each === ALSO_RUNS[own]))
    return undefined;
  return `is ${own}, and ${image} is built for ${[...new Set(built)].join(", ")}`;
}

/** Only Docker's words tell why. */
function pullFailure(image: string, said: string): RunError {
  const message = `The image ${image} can't be pulled: ${said}`;
  if (/x509: certificate has expired or is not yet valid/.test(said))
    return new UntrustedCertificate(
      message,
      "Check the node's clock, and the registry's certificate.",
    );
  if (/unauthorized|access denied|denied:|no basic auth|authentication required/i.test(said))
    return new RunError(
      "AccessDenied",
      message,
      "Check its name, or run `docker login` as the agent's user.",
    );
  if (/no matching manifest|no image found/i.test(said))
    return new RunError("InputMissing", message, "Build the image for this architecture too.");
  if (/manifest.* (unknown|not found)|name unknown|not found/i.test(said))
    return new RunError("NotFound", message, "Check its name and its tag.");
  if (/HTTP response to HTTPS client/i.test(said))
    return new RunError(
      "RequestRefused",
      message,
      "Give the registry TLS, or list it as insecure on the node.",
    );
  if (tellsOfFullDisk(said))
    return new RunError("DiskFull", message, "Remove images that are not needed.");
  return new RunError("TransferFailed", message, "Check the registry, and the link to it.");
}

import { RunError } from "../../base/failure.ts";
import { isLoopback } from "../../base/hosts.ts";
import { quote } from "../../base/messages.ts";
import { KiB } from "../../base/units.ts";
import type { OciParams, OciReference } from "../../model/task/oci.ts";
import { type Headers, type Http, type Reply, readBytes } from "../http.ts";
import { refusalFor } from "../refusals.ts";
import { follow, publicPartOf } from "../web.ts";

const DOCKER_HUB = /^(index\.|registry-1\.)?docker\.io$/i;
const TOKEN_REPLY_BYTES_MAX = 256 * KiB;
const TOKEN = /^[\x21-\x7e]+$/;

/** Reads from one repository of a registry, and logs in whenever the registry asks. */
export class Repository {
  /** The same for every spelling of the repository's address. */
  readonly url: URL;
  readonly #http: Http;
  readonly #name: string;
  readonly #params: OciParams;
  #authorization: string | undefined;

  constructor(http: Http, { registry, repository }: OciReference, params: OciParams) {
    const isHub = DOCKER_HUB.test(registry);
    const isPlain = params.PlainHTTP ?? isLoopback(new URL(`http://${registry}`).hostname);
    const origin = `${isPlain ? "http" : "https"}://${isHub ? "registry-1.docker.io" : registry}`;
    this.#name = isHub && !repository.includes("/") ? `library/${repository}` : repository;
    this.url = new URL(`/v2/${this.#name}/`, origin);
    this.#http = http;
    this.#params = params;
  }

  /** `path` is like `manifests/TAG` or `blobs/DIGEST`. @throws for any status but 200 and 206. */
  async send(method: string, path: string, headers: Headers, signal: AbortSignal): Promise<Reply> {
    const url = new URL(`./${path}`, this.url);
    const ask = (): Promise<Reply> => {
      const login = this.#authorization && { authorization: this.#authorization };
      return follow(this.#http, { method, url, headers: { ...headers, ...login }, signal });
    };
    let reply = await ask();
    // A server that the registry redirects to must not be given the credentials.
    if (reply.status === 401 && reply.url.origin === url.origin) {
      reply.discard();
      this.#authorization = await this.#logIn(reply.headers["www-authenticate"] ?? "", signal);
      if (this.#authorization) reply = await ask();
    }
    if (reply.status === 200 || reply.status === 206) return reply;
    reply.discard();
    throw refusalFor(reply, this.#params.Reference, { hint: this.#hintFor(reply) });
  }

  /** The header that answers a challenge. A registry gives a token for a public artifact to anyone. */
  async #logIn(challenge: string, signal: AbortSignal): Promise<string | undefined> {
    const { Username, Password } = this.#params.Credentials ?? {};
    const basic = Password && `Basic ${Buffer.from(`${Username}:${Password}`).toString("base64")}`;
    if (!/^bearer\s/i.test(challenge)) return basic;
    const url = this.#tokenUrlIn(challenge);
    const headers: Headers = basic ? { authorization: basic } : {};
    const reply = await follow(this.#http, { method: "GET", url, headers, signal });
    if (reply.status !== 200) {
      reply.discard();
      throw refusalFor(reply, `the login to ${this.url.host}`, { hint: this.#hintFor(reply) });
    }
    const token = tokenIn(await readBytes(reply, TOKEN_REPLY_BYTES_MAX));
    if (token) return `Bearer ${token}`;
    const hint = "Check the registry's token service.";
    throw new RunError("RequestRefused", `${publicPartOf(url)} gave no token`, hint);
  }

  #tokenUrlIn(challenge: string): URL {
    const field = (name: string): string => {
      const [, quoted, bare] =
        new RegExp(`[\\s,]${name}=(?:"([^"]*)"|([^\\s,]*))`, "i").exec(challenge) ?? [];
      return quoted ?? bare ?? "";
    };
    const url = URL.canParse(field("realm")) ? new URL(field("realm")) : undefined;
    if (!url || !this.#isSafeForLogin(url))
      throw new RunError(
        "RequestRefused",
        `${this.url.host} asks for a login at ${quote(field("realm"))}, which is not an https URL`,
        "Correct the realm in the registry's settings.",
      );
    if (field("service")) url.searchParams.set("service", field("service"));
    url.searchParams.set("scope", field("scope") || `repository:${this.#name}:pull`);
    return url;
  }

  /** Without TLS, credentials leave this machine only if the job says so. */
  #isSafeForLogin({ protocol, hostname }: URL): boolean {
    if (protocol === "https:") return true;
    const isPlain = protocol === "http:" && this.url.protocol === "http:";
    return isPlain && (this.#params.PlainHTTP === true || isLoopback(hostname));
  }

  #hintFor({ status }: Reply): string | undefined {
    if (status !== 401 && status !== 403) return undefined;
    return this.#params.Credentials
      ? "Check the name, the source's Credentials, and that they may pull this repository."
      : "Check the name. If the repository is private, give the source Credentials.";
  }
}

function tokenIn(body: Buffer): string | undefined {
  try {
    const { token, access_token } = JSON.parse(body.toString()) as Record<string, unknown>;
    return [token, access_token].find(
      (each): each is string => typeof each === "string" && TOKEN.test(each),
    );
  } catch {
    return undefined;
  }
}

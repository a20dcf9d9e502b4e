import { invalid } from "../../base/errors.ts";
import { quote } from "../../base/messages.ts";
import { type Spec, sourcesOf, type Task } from "./task.ts";

export const OCI_PREFIX = "oci://";

/** An artifact in a registry. */
export interface OciParams {
  /** `oci://registry/name:tag`, or `oci://registry/name@sha256:…`. */
  Reference: string;
  /** By default, only a registry on loopback is called without TLS. */
  PlainHTTP?: boolean;
  Credentials?: { Username: string; Password: string };
}

export interface OciReference {
  /** The host, with its port if it has one. */
  registry: string;
  repository: string;
  tag: string;
  /** If this is present, the tag is ignored. */
  digest?: string;
}

export const OCI_DIGEST = /^sha256:[0-9a-f]{64}$/;

const REFERENCE =
  /^oci:\/\/((?:[A-Za-z0-9.-]+|\[[\dA-Fa-f:]+\])(?::\d+)?)\/([^:@]+)(?::(\w[\w.-]{0,127}))?(?:@(.*))?$/;
/** One part of a repository's name, as the distribution specification has it. */
const NAME = /^[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*$/;

export function parseOciReference(text: string): OciReference {
  const [, registry, repository = "", tag = "latest", digest] = REFERENCE.exec(text) ?? [];
  const isValid =
    registry !== undefined &&
    URL.canParse(`https://${registry}`) &&
    repository.split("/").every((name) => NAME.test(name)) &&
    (digest === undefined || OCI_DIGEST.test(digest));
  if (isValid) return { registry, repository, tag, digest };
  throw invalid(
    `${quote(text)} is not an OCI reference`,
    "Write it like oci://ghcr.io/team/name:1.2, with the name in lower case, or end it with @sha256: and 64 digits.",
  );
}

/** The task's references that have a tag and no digest. A tag can be moved to other bytes. */
export function taggedArtifactsOf(task: Task): string[] {
  return sourcesOf(task)
    .filter((source): source is Spec<OciParams> => source.Type === "oci")
    .map(({ Params }) => Params.Reference)
    .filter((reference) => !reference.includes("@"));
}

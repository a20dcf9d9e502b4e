import { invalid } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import { parseS3Address } from "../../core/model/task/storage.ts";
import type { InputSource, Spec } from "../../core/model/task/task.ts";

/** Parses the values of `--input` and `--publisher`. */

export function inputFor(flag: string): InputSource {
  const [, address, scheme, Target = "/inputs", mode] =
    /^((https?|s3|ipfs|oci|job):\/\/.*?)(?::(\/(?!\/)[^:]*))?(?::(r[ow]))?$/.exec(flag) ?? [];
  if (address === undefined) return nodeInput(flag);
  if (mode === "rw" || /\/:[^/]*$/.test(address)) {
    throw invalid(
      `--input ${quote(flag)} can't be mounted like that`,
      "End it with an absolute target, like :/in. It is always read-only.",
    );
  }
  if (scheme === "s3") return { Source: { Type: "s3", Params: parseS3Address(address) }, Target };
  if (scheme === "job")
    return { Source: { Type: "job", Params: { Job: address.slice("job://".length) } }, Target };
  if (scheme === "oci") return { Source: { Type: "oci", Params: { Reference: address } }, Target };
  if (scheme === "ipfs") return { Source: { Type: "ipfs", Params: { CID: address } }, Target };
  return { Source: { Type: "urlDownload", Params: { URL: address } }, Target };
}

function nodeInput(flag: string): InputSource {
  const [, SourcePath, Target, mode] =
    /^((?:\/|[A-Za-z]:\\).*?)(?::(\/.*?))?(?::(r[ow]))?$/.exec(flag) ?? [];
  if (SourcePath === undefined) {
    throw invalid(
      `--input ${quote(flag)} is not an absolute path on the node`,
      "Write it like /var/log/app:/in, or give an https://, s3://, oci:// or ipfs:// address. To send a file from this machine, use --upload. A module's own flags go after --.",
    );
  }
  return {
    Source: { Type: "localDirectory", Params: { SourcePath, ReadWrite: mode === "rw" } },
    Target: Target ?? SourcePath,
  };
}

export function publisherFor(flag: string): Spec {
  if (flag.startsWith("s3://")) return { Type: "s3", Params: parseS3Address(flag) };
  return flag === "keep" ? { Type: "local", Params: { Keep: true } } : { Type: flag, Params: {} };
}

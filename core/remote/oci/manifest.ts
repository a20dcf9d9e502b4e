import { RunError } from "../../base/failure.ts";
import { OCI_DIGEST } from "../../model/task/oci.ts";

export const MANIFEST_TYPES = [
  "application/vnd.oci.image.manifest.v1+json",
  "application/vnd.oci.image.index.v1+json",
  "application/vnd.docker.distribution.manifest.v2+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
];

const WASM_TYPES = [
  "application/wasm",
  "application/vnd.module.wasm.content.layer.v1+wasm",
  "application/vnd.wasm.content.layer.v1+wasm",
];
const IMAGE_LAYER_TYPE = /^application\/vnd\.(oci\.image\.layer|docker\.image\.rootfs)\./;
const EMPTY_TYPE = "application/vnd.oci.empty.v1+json";
const TITLE = "org.opencontainers.image.title";
const UNPACK = "io.deis.oras.content.unpack";

const LAYERS_MAX = 1000;
const PUSH_HINT =
  "Push the files with `oras push`. To run a container image, use the docker engine.";

interface Descriptor {
  mediaType?: unknown;
  digest: string;
  size: number;
  annotations?: Record<string, unknown> | null;
  platform?: { architecture?: unknown } | null;
}

/** One file of an artifact, or one directory as a tar.gz. */
export interface Layer {
  name: string;
  digest: string;
  size: number;
  isWasm: boolean;
  isDirectory: boolean;
}

/** An artifact's layers or, for an index, the digest of the manifest that has them. */
export function readManifest(text: string, reference: string): Layer[] | string {
  const refuse = (problem: string): RunError =>
    new RunError("InvalidInput", `${reference} ${problem}`, PUSH_HINT);
  const { layers, manifests } = objectIn(text);
  const listed = layers ?? manifests;
  if (!Array.isArray(listed) || !listed.every(isDescriptor))
    throw refuse("has no OCI manifest with SHA-256 digests");
  if (listed.length > LAYERS_MAX) throw refuse(`has more than ${LAYERS_MAX} layers`);
  if (layers === undefined) {
    const wasm = listed.filter(({ platform }) => platform?.architecture === "wasm");
    const [only, ...others] = wasm.length > 0 ? wasm : listed;
    if (only && others.length === 0) return only.digest;
    throw new RunError(
      "InvalidInput",
      `${reference} is an index of ${listed.length} manifests`,
      "Name one of them by its digest.",
    );
  }
  return listed
    .filter(({ mediaType }) => mediaType !== EMPTY_TYPE)
    .map(({ mediaType, digest, size, annotations }) => {
      const title = annotations?.[TITLE];
      if (typeof title !== "string" && IMAGE_LAYER_TYPE.test(String(mediaType)))
        throw refuse("is a container image");
      const hasWasmType = WASM_TYPES.includes(String(mediaType));
      const fallback = digest.replace("sha256:", "") + (hasWasmType ? ".wasm" : "");
      const name = typeof title === "string" && title !== "" ? title : fallback;
      const isDirectory = annotations?.[UNPACK] === "true";
      const isWasm = !isDirectory && (hasWasmType || name.endsWith(".wasm"));
      return { name, digest, size, isWasm, isDirectory };
    });
}

function objectIn(text: string): Record<string, unknown> {
  try {
    return { ...JSON.parse(text) };
  } catch {
    return {};
  }
}

function isDescriptor(value: unknown): value is Descriptor {
  const { digest, size } = { ...(value as Partial<Descriptor>) };
  const hasSize = Number.isSafeInteger(size) && Number(size) >= 0;
  return hasSize && typeof digest === "string" && OCI_DIGEST.test(digest);
}

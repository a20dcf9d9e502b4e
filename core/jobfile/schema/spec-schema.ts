import * as z from "zod";
import { invalid } from "../../base/errors.ts";
import { quote } from "../../base/messages.ts";
import { checkDataUrl, FILE_MEDIA_TYPE } from "../../model/task/data-url.ts";
import { ENGINE_TYPES } from "../../model/task/engines/engines.ts";
import { OCI_PREFIX, parseOciReference } from "../../model/task/oci.ts";
import type {
  InlineParams,
  InputSource,
  LocalParams,
  ModuleRef,
  ModuleSource,
  Spec,
} from "../../model/task/task.ts";
import {
  addProblem,
  boundedList,
  either,
  fields,
  flag,
  integer,
  isMap,
  matching,
  oneOf,
  parsePart,
  reading,
  text,
  textMap,
} from "./fields.ts";
import { httpPublisherParams } from "./forwarding-schema.ts";
import { outlined } from "./json-schema.ts";
import { valueSchema } from "./reference-schema.ts";
import {
  ipfsParams,
  jobSourceParams,
  ociParams,
  s3PreSignedParams,
  s3PublisherParams,
  s3SourceParams,
  urlParams,
} from "./storage-schema.ts";
import { mqttPublisherParams } from "./trigger-schema.ts";

export const sha256Schema: z.ZodType<string> = matching(
  /^[0-9a-f]{64}$/,
  "a SHA-256 digest",
  "Use 64 lower-case hexadecimal digits.",
);

/** A path in the task's file system, made absolute and normalised. */
export const guestPathSchema: z.ZodType<string> = text(1024).transform(
  reading((path) => {
    const names = path
      .trim()
      .split("/")
      .filter((name) => name !== "" && name !== ".");
    if (names.includes("..")) {
      throw invalid(`${quote(path)} contains ".."`, "Write the full path, like /inputs/data.csv.");
    }
    return `/${names.join("/")}`;
  }),
);

export const VARIABLE_NAME = /^(?!DUNLIN_|BACALHAU_)[A-Za-z_][\w.-]{0,255}$/;
export const VARIABLE_NAME_HINT =
  "Use letters, digits and _ . -, starting with a letter or _. DUNLIN_ and BACALHAU_ names are reserved.";

export const environmentSchema: z.ZodType<Record<string, string>> = textMap(
  VARIABLE_NAME,
  VARIABLE_NAME_HINT,
  valueSchema,
);

/**
 * `{Type, Params}`. A type that is not in the table passes as it is: a newer agent may offer it,
 * and if none does the job fails with each node's reason.
 */
export function typedSpec(paramsByType: Record<string, z.ZodType>): z.ZodType<Spec> {
  const known = Object.entries(paramsByType);
  const schema = fields({
    Type: matching(
      /^[\w-]{1,64}$/,
      "a type's name",
      `Use ${Object.keys(paramsByType).join(" or ")}.`,
    ),
    Params: z.record(z.string(), z.unknown()).default({}),
  }).transform(({ Type, Params }, context) => {
    const row = known.find(([type]) => type.toLowerCase() === Type.toLowerCase());
    if (!row) return { Type: Type.toLowerCase(), Params };
    return { Type: row[0], Params: parsePart(row[1], Params, context, ["Params"]) };
  });
  return outlined(schema, (writer) => ({
    type: "object",
    properties: {
      Type: {
        type: "string",
        description: `One of ${Object.keys(paramsByType).join(", ")}`,
        examples: Object.keys(paramsByType),
      },
      Params: { type: "object", description: "The parameters, which depend on the Type" },
    },
    required: ["Type"],
    additionalProperties: false,
    // Each entry means "if Type is this type, Params has this schema".
    allOf: known.map(([type, params]) => ({
      if: { not: { properties: { Type: { const: type } }, required: ["Type"] } },
      else: { properties: { Params: writer.of(params) } },
    })),
  }));
}

const inlineParams: z.ZodType<InlineParams> = fields({
  URL: z.string().transform(reading(checkDataUrl)).optional().describe("A data URL"),
  File: text(1024).optional().describe("The name of a file that is sent with the job"),
  Blob: sha256Schema.optional().describe("The SHA-256 of a file that the orchestrator has stored"),
  Size: integer(0, Number.MAX_SAFE_INTEGER).default(0).describe("The Blob's size in bytes"),
  MediaType: matching(/^[\w.+-]+\/[\w.+-]+$/, "a media type", "Write it like text/csv.")
    .optional()
    .describe("With application/gzip, a tar.gz is unpacked as a directory"),
  WasmFeatures: boundedList(text(64), 0, 64)
    .optional()
    .describe("What the Blob needs of a node's Wasm runtime. The orchestrator fills it in"),
}).transform(({ URL, File, Blob, Size, MediaType, WasmFeatures }, context) => {
  const given = [URL, File, Blob].filter((value) => value !== undefined).length;
  if (given === 1 && URL) return { URL };
  if (given === 1 && File) return { File, MediaType };
  if (given === 1 && Blob)
    return {
      Blob,
      Size,
      MediaType: MediaType ?? FILE_MEDIA_TYPE,
      ...(WasmFeatures && { WasmFeatures }),
    };
  return addProblem(
    context,
    "needs exactly one of URL, File and Blob",
    "Give a data URL as URL, or the name of an uploaded file as File.",
  );
});

const localParams: z.ZodType<LocalParams> = fields({
  SourcePath: matching(
    /^(\/|[A-Za-z]:[\\/])/,
    "an absolute path",
    "Write it like /var/log/app.",
  ).describe("A path on the node that its --allow-path permits"),
  ReadWrite: flag.default(false).describe("The task may write to it"),
  CreateAs: oneOf(["noCreate", "dir", "file"])
    .default("noCreate")
    .describe("What to make if it is missing; needs ReadWrite"),
  DeleteOncePublished: flag
    .optional()
    .describe("Deletes each file that the stored result holds; needs ReadWrite"),
}).transform((params, context) =>
  params.DeleteOncePublished && !params.ReadWrite
    ? addProblem(context, "DeleteOncePublished needs ReadWrite", "Add ReadWrite: true.")
    : params,
);

const SOURCES = {
  inline: inlineParams,
  localDirectory: localParams,
  local: localParams,
  urlDownload: urlParams,
  s3: s3SourceParams,
  s3PreSigned: s3PreSignedParams,
  ipfs: ipfsParams,
  oci: ociParams,
  job: jobSourceParams,
};
export const sourceSchema: z.ZodType<Spec> = typedSpec(SOURCES);

/** Bacalhau's CLI makes a source's URL its alias, even a data URL that holds a whole module. */
const alias = z.preprocess(
  (value) => (typeof value === "string" && value.startsWith("data:") ? undefined : value),
  text(8192).optional(),
);

export const inputSourceSchema: z.ZodType<InputSource> = fields({
  Source: sourceSchema.describe("Where the data is"),
  Alias: alias.describe("A name by which a Wasm module may import it"),
  Target: guestPathSchema.describe("Where the task finds it"),
});

export const moduleSource: z.ZodType<ModuleSource> = fields({
  Source: sourceSchema.describe("Where the module is"),
  Alias: alias.describe("The name by which others import from it"),
  Target: guestPathSchema.optional().describe("The module's path"),
});

/** An `oci://` reference stands for its source. Other modules import it by its repository's last name. */
const modulePath = matching(/\S/, "a path", "Name the module's file.").transform(
  reading((path): ModuleRef => {
    if (!path.startsWith(OCI_PREFIX)) return path;
    const Alias = parseOciReference(path).repository.replace(/^.*\//, "");
    return { Source: { Type: "oci", Params: { Reference: path } }, Alias };
  }),
);

export const moduleRefSchema: z.ZodType<ModuleRef> = either(isMap, moduleSource, modulePath);

const PUBLISHERS = {
  local: fields({
    Keep: flag.optional().describe("The result stays on the node until someone downloads it"),
  }),
  noop: fields({}),
  s3: s3PublisherParams,
  s3managed: fields({}),
  ipfs: fields({}),
  mqtt: mqttPublisherParams,
  http: httpPublisherParams,
};
export const publisherSchema: z.ZodType<Spec> = typedSpec(PUBLISHERS);

export const KNOWN_TYPES: Record<"engine" | "source" | "publisher", string[]> = {
  engine: ENGINE_TYPES,
  source: Object.keys(SOURCES),
  publisher: Object.keys(PUBLISHERS),
};

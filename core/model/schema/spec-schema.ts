import { z } from "zod";
import { checkDataUrl, FILE_MEDIA_TYPE } from "../data-url.ts";
import { invalid } from "../errors.ts";
import type {
  InlineParams,
  InputSource,
  LocalParams,
  ModuleRef,
  ModuleSource,
  Spec,
  WasmParams,
} from "../task.ts";
import { quote } from "../wording.ts";
import { dockerParams } from "./docker-schema.ts";
import {
  complain,
  fields,
  flag,
  integer,
  isMap,
  list,
  matching,
  oneOf,
  parsePart,
  reading,
  text,
  textMap,
} from "./fields.ts";
import {
  ipfsParams,
  s3PreSignedParams,
  s3PublisherParams,
  s3SourceParams,
  urlParams,
} from "./storage-schema.ts";

export const sha256Schema: z.ZodType<string> = matching(
  /^[0-9a-f]{64}$/,
  "a SHA-256 digest",
  "Use 64 lower-case hexadecimal digits.",
);

/** A place in the task's file system, made absolute and tidy. */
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

export const environmentSchema: z.ZodType<Record<string, string>> = textMap(
  /^(?!DUNLIN_|BACALHAU_)[A-Za-z_]\w{0,255}$/,
  "Use letters, digits and _, with no digit first. DUNLIN_ and BACALHAU_ names are reserved.",
  text(32_768).transform((value, context) =>
    /^(env|secret):/.test(value)
      ? complain(context, "env: and secret: references are not supported", "Give the value itself.")
      : value,
  ),
);

/**
 * `{Type, Params}`. A type that is not in the table passes as it is: a newer agent may offer it,
 * and if none does the job fails with each node's reason.
 */
function spec(paramsByType: Record<string, z.ZodType>): z.ZodType<Spec> {
  const known = Object.entries(paramsByType);
  return fields({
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
}

const inlineParams: z.ZodType<InlineParams> = fields({
  URL: z.string().transform(reading(checkDataUrl)).optional(),
  File: text(1024).optional(),
  Blob: sha256Schema.optional(),
  Size: integer(0, Number.MAX_SAFE_INTEGER).default(0),
  MediaType: matching(/^[\w.+-]+\/[\w.+-]+$/, "a media type", "Write it like text/csv.").optional(),
}).transform(({ URL, File, Blob, Size, MediaType }, context) => {
  const given = [URL, File, Blob].filter((value) => value !== undefined).length;
  if (given === 1 && URL) return { URL };
  if (given === 1 && File) return { File, MediaType };
  if (given === 1 && Blob) return { Blob, Size, MediaType: MediaType ?? FILE_MEDIA_TYPE };
  return complain(
    context,
    "needs exactly one of URL, File and Blob",
    "Give a data URL as URL, or the name of an uploaded file as File.",
  );
});

const localParams: z.ZodType<LocalParams> = fields({
  SourcePath: matching(/^(\/|[A-Za-z]:[\\/])/, "an absolute path", "Write it like /var/log/app."),
  ReadWrite: flag.default(false),
  CreateAs: oneOf(["noCreate", "dir", "file"]).default("noCreate"),
});

const sourceSchema = spec({
  inline: inlineParams,
  localDirectory: localParams,
  local: localParams,
  urlDownload: urlParams,
  s3: s3SourceParams,
  s3PreSigned: s3PreSignedParams,
  ipfs: ipfsParams,
});

export const inputSourceSchema: z.ZodType<InputSource> = fields({
  Source: sourceSchema,
  Alias: text(256).optional(),
  Target: guestPathSchema,
});

const moduleSource: z.ZodType<ModuleSource> = fields({
  Source: sourceSchema,
  Alias: text(256).optional(),
  Target: guestPathSchema.optional(),
});

const modulePath = matching(/\S/, "a path", "Name the module's file.");

const moduleRef: z.ZodType<ModuleRef> = z
  .unknown()
  .transform((value, context) =>
    parsePart<ModuleRef>(isMap(value) ? moduleSource : modulePath, value, context),
  );

const wasmParams: z.ZodType<WasmParams> = fields({
  EntryModule: moduleRef,
  Entrypoint: text(256).default("_start"),
  Parameters: list(text(32_768), 1024),
  EnvironmentVariables: environmentSchema,
  ImportModules: list(moduleRef, 16),
});

export const engineSchema: z.ZodType<Spec> = spec({ wasm: wasmParams, docker: dockerParams });
export const publisherSchema: z.ZodType<Spec> = spec({
  local: fields({ Keep: flag.optional() }),
  noop: fields({}),
  s3: s3PublisherParams,
  s3managed: fields({}),
  ipfs: fields({}),
});

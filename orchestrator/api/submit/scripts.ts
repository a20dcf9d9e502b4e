import { remembered } from "../../../core/base/remembered.ts";
import { KiB } from "../../../core/base/units.ts";
import {
  ARCHIVE_MEDIA_TYPE,
  type Content,
  formatDataUrl,
} from "../../../core/model/task/data-url.ts";
import type { ScriptParams } from "../../../core/model/task/engines/script.ts";
import type { Spec, Task } from "../../../core/model/task/task.ts";
import { compileScript } from "../../../core/platform/compile-script.ts";
import { digestOf } from "./digests.ts";

/** Turns a script as it was sent into what a node runs. */
type Compiler = (name: string, content: Content) => Content | Promise<Content>;

/** By engine. `codeName` stands for a job's `Code` in error messages. */
const LANGUAGES = new Map<string, { codeName: string; compile: Compiler }>([
  ["javascript", { codeName: "script", compile: compileJavaScript }],
  ["python", { codeName: "script.py", compile: markArchive }],
]);

const CACHED = { count: 64, bytesEach: 256 * KiB };
const compiled = new Map<string, Uint8Array>();
/** By name, the outcomes for a request's file. The jobs of a batch share them, even large ones and errors. */
const ofRequest = new WeakMap<Uint8Array, Map<string, Promise<Uint8Array>>>();

/** Gives a task's `Code` a `File`, in place. Returns the script's source and how to compile its content. */
export function scriptOf({
  Engine,
}: Task): { source: Spec; compile(content: Content): Content | Promise<Content> } | undefined {
  const language = LANGUAGES.get(Engine.Type);
  if (!language) return undefined;
  const params = Engine.Params as ScriptParams;
  if (params.Code !== undefined) {
    const URL = formatDataUrl({ bytes: Buffer.from(params.Code), mediaType: "text/plain" });
    params.File = { Source: { Type: "inline", Params: { URL } }, Alias: language.codeName };
  }
  if (typeof params.File !== "object") return undefined;
  const { Source: source, Alias: name = language.codeName } = params.File;
  return { source, compile: (content) => language.compile(name, content) };
}

/** A Python script that has modules of its own comes as a tar.gz. No source file starts like one. */
function markArchive(_name: string, { bytes, mediaType }: Content): Content {
  return {
    bytes,
    mediaType: bytes[0] === 0x1f && bytes[1] === 0x8b ? ARCHIVE_MEDIA_TYPE : mediaType,
  };
}

async function compileJavaScript(name: string, { bytes, mediaType }: Content): Promise<Content> {
  const byName = remembered(ofRequest, bytes, () => new Map());
  return { bytes: await remembered(byName, name, () => compileCached(name, bytes)), mediaType };
}

async function compileCached(name: string, bytes: Uint8Array): Promise<Uint8Array> {
  const key = `${digestOf(bytes)} ${name}`;
  const result = compiled.get(key) ?? (await compileScript({ name, bytes }));
  if (compiled.size >= CACHED.count) compiled.clear();
  if (result.length <= CACHED.bytesEach) compiled.set(key, result);
  return result;
}

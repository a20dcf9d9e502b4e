import { unescape as decodePercents } from "node:querystring";
import { originalPositionFor, TraceMap } from "@jridgewell/trace-mapping";
import type { StackFrame } from "./host-interface.ts";

const MAP_COMMENT = "\n//# sourceMappingURL=data:application/json;base64,";

/** A script's code, and the source map that its compiler appended. */
export class MappedScript {
  readonly code: Uint8Array;
  readonly #name: string;
  readonly #encodedMap: Buffer | undefined;
  #map: TraceMap | undefined;

  constructor(name: string, bytes: Uint8Array) {
    const all = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    const at = all.lastIndexOf(MAP_COMMENT);
    const lineEnd = all.indexOf("\n", at + 1);
    const isLastLine = at >= 0 && (lineEnd < 0 || lineEnd === all.length - 1);
    this.#name = name;
    this.code = isLastLine ? all.subarray(0, at) : all;
    this.#encodedMap = isLastLine ? all.subarray(at + MAP_COMMENT.length) : undefined;
  }

  /** One line for each frame in the user's own files. The runtime's and the bundler's are left out. */
  formatStack(frames: StackFrame[]): string {
    return frames
      .filter(([, file]) => file === this.#name)
      .flatMap(([name, , line, column]) => {
        const place = this.#placeOf(line, column);
        if (place === undefined) return [];
        return /^(<|$)/.test(name) ? `\n    at ${place}` : `\n    at ${name} (${place})`;
      })
      .join("");
  }

  #placeOf(line: number, column: number): string | undefined {
    if (!this.#encodedMap) return `${this.#name}:${line}:${column}`;
    if (!(line >= 1)) return undefined;
    // Most runs have no error, so the map is parsed only when one needs it.
    this.#map ??= new TraceMap(Buffer.from(this.#encodedMap.toString(), "base64").toString());
    const found = originalPositionFor(this.#map, { line, column: Math.max(0, column - 1) });
    if (found.source === null) return undefined;
    // A source map names its files by URL.
    return `${decodePercents(found.source)}:${found.line}:${found.column + 1}`;
  }
}

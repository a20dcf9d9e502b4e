// Calls the C interface of the sqlite-wasm module. The package's own wrapper takes some 150 ms to
// start, and brings a file system of its own. Here, SQLite's only files are those of vfs.ts.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../../../../../core/platform/package.ts";
import { PAGE_BYTES } from "../../../binary/confine.ts";
import { outOfMemory } from "../errors.ts";
import { BIG_INTEGER, BLOB, type Cell, INTEGER, NULL, REAL, TEXT } from "../row.ts";
import { addCallbacks, type Callback } from "./callbacks.ts";

type Calls<Name extends string, Result = number> = Record<
  `sqlite3_${Name}`,
  (...args: (number | bigint)[]) => Result
>;

type Exports = {
  __wasm_call_ctors(): void;
  __indirect_function_table: WebAssembly.Table;
} & Calls<
  | ("initialize" | "malloc" | "realloc" | "free" | "vfs_register" | "open_v2" | "close_v2")
  | ("exec" | "prepare_v2" | "step" | "reset" | "finalize" | "errmsg" | "stmt_readonly" | "limit")
  | ("set_authorizer" | "create_module" | "drop_modules" | "declare_vtab" | "aggregate_context")
  | ("create_function" | "bind_parameter_count" | `vtab_${"in" | "rhs_value" | "collation"}`)
  | ("stmt_explain" | "stmt_isexplain" | "table_column_metadata")
  | ("vtab_distinct" | `column_${"count" | "name" | "value" | "decltype"}`)
  | `value_${"type" | "double" | "text" | "blob" | "bytes" | "numeric_type"}`
  | `${"result" | "bind"}_${"null" | "int" | "int64" | "double" | "text" | "blob"}`
> &
  Calls<"value_int64", bigint>;

export const SQLITE = { ok: 0, error: 1, noMemory: 7, row: 100, done: 101 };
export const VALUE_TYPE = { integer: 1, real: 2, text: 3, blob: 4, null: 5 };

const INITIAL_PAGES = 128;
const PAGES_MAX = 32_768;
const ENOSYS = 52;
/** Makes SQLite copy the bytes that it is given. */
const TRANSIENT = -1;

let module: WebAssembly.Module | undefined;

/** A fresh instance of SQLite, within the task's memory limit. */
export class Sqlite {
  readonly c: Exports;
  readonly bytesMax: number;
  /** Eight bytes for a call's out-parameters. */
  readonly out: number;
  /** A view of the memory. Any call into SQLite may replace it. */
  heap: Buffer;
  readonly #memory: WebAssembly.Memory;
  #pagesMax: number;
  #scratch = { at: 0, length: 0 };

  constructor(bytesMax: number) {
    module ??= new WebAssembly.Module(
      readFileSync(join(PACKAGE_ROOT, "dist", "bin", "runner", "sqlite3.wasm")),
    );
    this.bytesMax = bytesMax;
    this.#pagesMax = Math.min(Math.floor(bytesMax / PAGE_BYTES), PAGES_MAX);
    this.#memory = new WebAssembly.Memory({ initial: INITIAL_PAGES, maximum: this.#pagesMax });
    this.heap = Buffer.from(this.#memory.buffer);
    // Every other import is a system call, which SQLite makes only for its own file system.
    const provided = this.#imports();
    const calls = Object.fromEntries(
      WebAssembly.Module.imports(module).map(({ module, name }) => [
        name,
        provided[name] ?? (() => (module === "env" ? -ENOSYS : ENOSYS)),
      ]),
    );
    const imports = { env: calls, wasi_snapshot_preview1: calls };
    this.c = new WebAssembly.Instance(module, imports).exports as unknown as Exports;
    this.c.__wasm_call_ctors();
    this.c.sqlite3_initialize();
    this.out = this.allocate(8);
  }

  /** Counts memory that the query holds outside SQLite against the same limit. */
  lowerLimit(bytes: number): void {
    this.#pagesMax -= Math.floor(bytes / PAGE_BYTES);
  }

  /** Returns zeroed memory. */
  allocate(length: number): number {
    const at = this.c.sqlite3_malloc(length);
    if (at === 0) throw outOfMemory(this.bytesMax);
    this.heap.fill(0, at, at + length);
    return at;
  }

  /** Allocates a C string. */
  newText(text: string): number {
    const at = this.allocate(Buffer.byteLength(text) + 1);
    this.heap.write(text, at);
    return at;
  }

  textAt(at: number): string {
    return at === 0 ? "" : this.heap.toString("utf8", at, this.heap.indexOf(0, at));
  }

  i32(at: number): number {
    return this.heap.readInt32LE(at);
  }

  setI32(at: number, value: number): void {
    this.heap.writeInt32LE(value, at);
  }

  pointersTo(callbacks: Callback[]): number[] {
    return addCallbacks(this.c.__indirect_function_table, callbacks);
  }

  /** Allocates a struct that starts with its version, and has callbacks at the given offsets. */
  newStruct(length: number, callbacks: Record<number, Callback>): number {
    const at = this.allocate(length);
    const pointers = this.pointersTo(Object.values(callbacks));
    this.setI32(at, 1);
    for (const [index, offset] of Object.keys(callbacks).entries())
      this.setI32(at + Number(offset), pointers[index] ?? 0);
    return at;
  }

  /** Reads an `sqlite3_value`. Text and blobs are copied, because the memory can move. */
  read(value: number, cell: Cell): Cell {
    const { c } = this;
    const type = c.sqlite3_value_type(value);
    if (type === VALUE_TYPE.null) cell.type = NULL;
    else if (type === VALUE_TYPE.real) cell.setNumber(REAL, c.sqlite3_value_double(value));
    else if (type === VALUE_TYPE.integer) {
      cell.setNumber(INTEGER, c.sqlite3_value_double(value));
      if (!Number.isSafeInteger(cell.number)) cell.set(c.sqlite3_value_int64(value));
    } else cell.setBytes(type === VALUE_TYPE.text ? TEXT : BLOB, Buffer.from(this.view(value)));
    return cell;
  }

  /** The bytes of a value as a blob or as text. They are valid until the next call into SQLite. */
  view(value: number): Buffer {
    const at = this.c.sqlite3_value_blob(value);
    const length = this.c.sqlite3_value_bytes(value);
    if (at === 0 && length > 0) throw outOfMemory(this.bytesMax);
    return this.heap.subarray(at, at + length);
  }

  /** Makes the cell the result of a function or of a table's column. */
  result(context: number, cell: Cell): void {
    const { c } = this;
    const { type, number } = cell;
    if (type === REAL) c.sqlite3_result_double(context, number);
    else if (type === TEXT)
      c.sqlite3_result_text(context, this.#copyIn(cell), cell.end - cell.start, TRANSIENT);
    else if (type === INTEGER && number === (number | 0)) c.sqlite3_result_int(context, number);
    else if (type === INTEGER) c.sqlite3_result_int64(context, BigInt(number));
    else if (type === BIG_INTEGER) c.sqlite3_result_int64(context, cell.big);
    else if (type === BLOB)
      c.sqlite3_result_blob(context, this.#copyIn(cell), cell.end - cell.start, TRANSIENT);
  }

  bind(statement: number, index: number, cell: Cell): number {
    const { c } = this;
    const { type, number, start, end } = cell;
    if (type === NULL) return c.sqlite3_bind_null(statement, index);
    if (type === REAL) return c.sqlite3_bind_double(statement, index, number);
    if (type === INTEGER) return c.sqlite3_bind_int64(statement, index, BigInt(number));
    if (type === BIG_INTEGER) return c.sqlite3_bind_int64(statement, index, cell.big);
    const bindBytes = type === TEXT ? c.sqlite3_bind_text : c.sqlite3_bind_blob;
    return bindBytes(statement, index, this.#copyIn(cell), end - start, TRANSIENT);
  }

  #copyIn(cell: Cell): number {
    const length = cell.end - cell.start;
    if (length >= this.#scratch.length) {
      this.c.sqlite3_free(this.#scratch.at);
      this.#scratch = { at: this.allocate(length + 1024), length: length + 1024 };
    }
    cell.copyTo(this.heap, this.#scratch.at);
    return this.#scratch.at;
  }

  #imports(): Record<string, WebAssembly.ImportValue> {
    return {
      memory: this.#memory,
      emscripten_resize_heap: (bytes: number) => this.#grow(Math.ceil((bytes >>> 0) / PAGE_BYTES)),
      emscripten_get_heap_max: () => this.#pagesMax * PAGE_BYTES,
      emscripten_date_now: () => Date.now(),
      emscripten_get_now: () => performance.now(),
      environ_sizes_get: (count: number, size: number) => {
        for (const at of [count, size]) this.setI32(at, 0);
        return 0;
      },
      environ_get: () => 0,
      _tzset_js: () => {},
      _localtime_js: (seconds: bigint, tm: number) => {
        const date = new Date(Number(seconds) * 1000);
        const time = [date.getSeconds(), date.getMinutes(), date.getHours()];
        const day = [date.getDate(), date.getMonth(), date.getFullYear() - 1900];
        for (const [index, field] of [...time, ...day].entries())
          this.setI32(tm + 4 * index, field);
        return 0;
      },
    };
  }

  /** Growing is slow, so the memory doubles. Pages that are never written cost nothing. */
  #grow(pagesWanted: number): number {
    if (pagesWanted > this.#pagesMax) return 0;
    const pages = this.heap.length / PAGE_BYTES;
    try {
      this.#memory.grow(Math.min(Math.max(pagesWanted, 2 * pages), this.#pagesMax) - pages);
    } catch {
      return 0;
    }
    this.heap = Buffer.from(this.#memory.buffer);
    return 1;
  }
}

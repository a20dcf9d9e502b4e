// Calls the C interface of the quickjs-wasi module. The package's own wrapper can't be used,
// because it has no way to give the module a memory whose maximum is the task's limit.

import { isUtf8 } from "node:buffer";

/** The address of a value in the guest's memory. Whoever creates one must free it. */
type Handle = number;

type Exports = { memory: WebAssembly.Memory } & Record<
  | "_initialize"
  | "wasm_malloc"
  | "wasm_free"
  | `qjs_${"init" | "eval" | "call" | "throw" | "free_value" | "dup_value" | "free_cstring"}`
  | `qjs_${"define_prop_uint32" | "execute_pending_job" | "eval_bytecode" | "run_gc"}`
  | `qjs_new_${"string" | "number" | "array" | "uint8_array" | "host_function"}`
  | `qjs_get_${"undefined" | "true" | "false" | "bool" | "float64" | "string_len" | "bytes"}`
  | `qjs_get_${"prop_string" | "exception" | "typed_array_type"}`
  | `qjs_is_${"exception" | "number" | "string" | "bool" | "object"}`
  | `qjs_set_${"max_stack_size" | "module_loader" | "promise_rejection_handler"}`,
  (...args: number[]) => number
>;

/** The module reserves 1 MiB for its stack. The rest is for calls that QuickJS does not check. */
const STACK_BYTES_MAX = 896 * 1024;
const EVAL_AS_MODULE = 1;
const ARGUMENTS_MAX = 8;
/** Parsed JSON takes many times its size, outside the task's memory limit. */
const JSON_CHARACTERS_MAX = 2 * 1024 * 1024;
/** Configurable, writable and enumerable. */
const PLAIN_PROPERTY = 7;

/** Functions of the guest that convert the values which have no direct form. */
const CONVERTERS = `({
  parse: JSON.parse,
  stringify: JSON.stringify,
  error: (json, { name, ...fields } = JSON.parse(json)) =>
    Object.assign(new (globalThis[name] ?? Error)(fields.message), fields.code && { code: fields.code }),
})`;

/** A guest value that passes through the host unconverted. */
export class GuestValue {
  readonly handle: Handle;

  constructor(handle: Handle) {
    this.handle = handle;
  }
}

/** What the guest has thrown to the host. */
export class GuestException extends GuestValue {}

/** Bytes in the guest's memory that become a string there, without a copy on the host. */
export class GuestText {
  readonly bytes: Uint8Array;

  constructor(bytes: Uint8Array) {
    this.bytes = bytes;
  }

  static of(bytes: Uint8Array): GuestText | undefined {
    return isUtf8(bytes) ? new GuestText(bytes) : undefined;
  }
}

/** The guest's memory is full, so the host can't hand it a value. */
export class OutOfMemory extends Error {}

/** Addresses that stay valid when the guest's memory is copied into another instance. */
export interface Anchors {
  scratch: number;
  nothing: Handle;
  parse: Handle;
  stringify: Handle;
  error: Handle;
}

/** One instance of QuickJS. */
export class QuickJs {
  readonly anchors: Anchors;
  readonly #wasm: Exports;
  #bytes: Buffer = Buffer.alloc(0);

  /** With `anchors`, the memory already holds a copy of an initialized instance. */
  constructor(instance: WebAssembly.Instance, anchors?: Anchors) {
    this.#wasm = instance.exports as Exports;
    this.anchors = anchors ?? { scratch: 0, nothing: 0, parse: 0, stringify: 0, error: 0 };
    if (!anchors) this.#initialize();
  }

  evaluate(source: string | Uint8Array, fileName: string, as: "script" | "module"): GuestValue {
    const [code, name] = [this.copyIn(source), this.copyIn(fileName)];
    const flags = as === "module" ? EVAL_AS_MODULE : 0;
    const result = this.#wasm.qjs_eval(code.at, code.length, name.at, flags);
    this.#wasm.wasm_free(code.at);
    this.#wasm.wasm_free(name.at);
    return new GuestValue(this.#checked(result));
  }

  /** QuickJS does not check bytecode, so only the build's own may be passed. */
  evaluateBytecode(bytecode: Uint8Array): GuestValue {
    const { at, length } = this.copyIn(bytecode);
    const result = this.#wasm.qjs_eval_bytecode(at, length);
    this.#wasm.wasm_free(at);
    return new GuestValue(this.#checked(result));
  }

  property({ handle }: GuestValue, name: string): GuestValue {
    const { at } = this.copyIn(name);
    const result = this.#wasm.qjs_get_prop_string(handle, at);
    this.#wasm.wasm_free(at);
    return new GuestValue(this.#checked(result));
  }

  /** A guest function whose calls arrive at the `host_call` import, with this name. */
  hostFunction(name: string): GuestValue {
    const { at, length } = this.copyIn(name);
    return new GuestValue(this.#checked(this.#wasm.qjs_new_host_function(at, length, 0)));
  }

  /** @throws a {@link GuestException} if the function throws. */
  call({ handle }: GuestValue, ...args: unknown[]): unknown {
    const result = this.#call(handle, args);
    const value = this.#toHost(result);
    this.#wasm.qjs_free_value(result);
    return value;
  }

  /** Runs the guest's promise callbacks until none is left. */
  runJobs(): void {
    for (let status = 1; status !== 0; ) {
      status = this.#wasm.qjs_execute_pending_job();
      if (status < 0) throw new GuestException(this.#wasm.qjs_get_exception());
    }
  }

  collectGarbage(): void {
    this.#wasm.qjs_run_gc();
  }

  free({ handle }: GuestValue): void {
    this.#wasm.qjs_free_value(handle);
  }

  /** The arguments of a `host_call`. Views come last, since any allocation can move the memory. */
  argumentsAt(at: number, count: number): unknown[] {
    const handles: Handle[] = [];
    for (let index = 0; index < Math.min(count, ARGUMENTS_MAX); index++)
      handles.push(this.#memory().readUInt32LE((at >>> 0) + 4 * index));
    const isBytes = handles.map((handle) => this.#wasm.qjs_get_typed_array_type(handle) >= 0);
    const values = handles.map((handle, index) => (isBytes[index] ? 0 : this.#toHost(handle)));
    return values.map((value, index) => (isBytes[index] ? this.#view(handles[index] ?? 0) : value));
  }

  toGuest(value: unknown): Handle {
    const wasm = this.#wasm;
    if (value === undefined || value === null) return this.#checked(wasm.qjs_get_undefined());
    if (typeof value === "number") return this.#checked(wasm.qjs_new_number(value));
    if (typeof value === "boolean")
      return this.#checked(value ? wasm.qjs_get_true() : wasm.qjs_get_false());
    if (value instanceof GuestValue) return this.#checked(wasm.qjs_dup_value(value.handle));
    if (value instanceof GuestText)
      return this.#checked(wasm.qjs_new_string(value.bytes.byteOffset, value.bytes.length));
    if (typeof value === "string" || value instanceof Uint8Array) {
      const { at, length } = this.copyIn(value);
      const create = typeof value === "string" ? wasm.qjs_new_string : wasm.qjs_new_uint8_array;
      const handle = create(at, length);
      wasm.wasm_free(at);
      return this.#checked(handle);
    }
    if (!Array.isArray(value)) return this.#call(this.anchors.parse, [JSON.stringify(value)]);
    const array = this.#checked(wasm.qjs_new_array());
    for (const [index, item] of value.entries()) {
      const handle = this.toGuest(item);
      wasm.qjs_define_prop_uint32(array, index, handle, PLAIN_PROPERTY);
      wasm.qjs_free_value(handle);
    }
    return array;
  }

  /** Makes the import that is being called throw in the guest. Returns what the import must return. */
  throwInGuest(error: GuestException | { name: string; message: string; code?: string }): 0 {
    const handle =
      error instanceof GuestException
        ? error.handle
        : this.#call(this.anchors.error, [JSON.stringify(error)]);
    this.#wasm.qjs_free_value(this.#wasm.qjs_throw(handle));
    this.#wasm.qjs_free_value(handle);
    return 0;
  }

  /** Copies into a new allocation, with the NUL that C expects after it. */
  copyIn(data: string | Uint8Array): { at: number; length: number } {
    const length = Buffer.byteLength(data);
    const at = this.#wasm.wasm_malloc(length + 1) >>> 0;
    if (at === 0) throw new OutOfMemory();
    const memory = this.#memory();
    if (typeof data === "string") memory.write(data, at, length);
    else memory.set(data, at);
    memory[at + length] = 0;
    return { at, length };
  }

  /** Without a length, the text ends at a NUL. */
  textAt(address: number, length?: number): string {
    const [memory, at] = [this.#memory(), address >>> 0];
    return memory.toString("utf8", at, length === undefined ? memory.indexOf(0, at) : at + length);
  }

  setU32(at: number, value: number): void {
    this.#memory().writeUInt32LE(value >>> 0, at >>> 0);
  }

  #initialize(): void {
    const wasm = this.#wasm;
    wasm._initialize();
    if (wasm.qjs_init() !== 0) throw new OutOfMemory();
    wasm.qjs_set_max_stack_size(STACK_BYTES_MAX);
    wasm.qjs_set_module_loader(1);
    wasm.qjs_set_promise_rejection_handler(1);
    const converters = this.evaluate(CONVERTERS, "", "script");
    Object.assign(this.anchors, {
      scratch: wasm.wasm_malloc(8),
      nothing: wasm.qjs_get_undefined(),
      parse: this.property(converters, "parse").handle,
      stringify: this.property(converters, "stringify").handle,
      error: this.property(converters, "error").handle,
    });
  }

  /** Growing the memory empties every earlier view of it. */
  #memory(): Buffer {
    if (this.#bytes.length === 0) this.#bytes = Buffer.from(this.#wasm.memory.buffer);
    return this.#bytes;
  }

  #call(callee: Handle, args: unknown[]): Handle {
    const wasm = this.#wasm;
    const handles = args.map((value) => this.toGuest(value));
    const list = wasm.wasm_malloc(4 * handles.length + 4) >>> 0;
    if (list === 0) throw new OutOfMemory();
    for (const [index, handle] of handles.entries()) this.setU32(list + 4 * index, handle);
    const result = wasm.qjs_call(callee, this.anchors.nothing, handles.length, list);
    wasm.wasm_free(list);
    for (const handle of handles) wasm.qjs_free_value(handle);
    return this.#checked(result);
  }

  #checked(handle: Handle): Handle {
    if (handle === 0) throw new OutOfMemory();
    if (!this.#wasm.qjs_is_exception(handle)) return handle;
    this.#wasm.qjs_free_value(handle);
    throw new GuestException(this.#wasm.qjs_get_exception());
  }

  #toHost(handle: Handle): unknown {
    const wasm = this.#wasm;
    if (wasm.qjs_is_number(handle)) return wasm.qjs_get_float64(handle);
    if (wasm.qjs_is_bool(handle)) return wasm.qjs_get_bool(handle) !== 0;
    if (wasm.qjs_is_string(handle)) {
      const at = wasm.qjs_get_string_len(handle, this.anchors.scratch);
      if (at === 0) throw new OutOfMemory();
      const text = this.textAt(at, this.#memory().readUInt32LE(this.anchors.scratch));
      wasm.qjs_free_cstring(at);
      return text;
    }
    if (!wasm.qjs_is_object(handle)) return undefined;
    const json = this.call(new GuestValue(this.anchors.stringify), new GuestValue(handle));
    if (typeof json !== "string") return undefined;
    if (json.length > JSON_CHARACTERS_MAX) throw new RangeError("The argument is too large");
    return JSON.parse(json);
  }

  #view(handle: Handle): Uint8Array {
    const { scratch } = this.anchors;
    const at = this.#wasm.qjs_get_bytes(handle, scratch, scratch + 4) >>> 0;
    const memory = this.#memory();
    if (memory.readUInt32LE(scratch + 4) !== 0) throw new TypeError("The buffer is detached");
    return memory.subarray(at, at + memory.readUInt32LE(scratch));
  }
}

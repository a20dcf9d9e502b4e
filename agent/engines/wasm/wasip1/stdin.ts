/** A guest's standard input. All of it is there from the start, so a read never waits. */
export class Stdin {
  #rest: Uint8Array;

  constructor(bytes: Uint8Array = new Uint8Array()) {
    this.#rest = bytes;
  }

  get bytesLeft(): number {
    return this.#rest.length;
  }

  take(lengthMax: number): Uint8Array {
    const bytes = this.#rest.subarray(0, lengthMax);
    this.#rest = this.#rest.subarray(bytes.length);
    return bytes;
  }

  read(buffers: Uint8Array[]): number {
    const bytesBefore = this.bytesLeft;
    for (const buffer of buffers) buffer.set(this.take(buffer.length));
    return bytesBefore - this.bytesLeft;
  }
}

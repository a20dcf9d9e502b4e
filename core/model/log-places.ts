import { invalid } from "./errors.ts";
import { type Frame, STDERR } from "./frames.ts";

/** A frame of this type names the source of those that follow it: one run, or a remark on one. */
export const SOURCE = 3;

/** What fits in a request, with room for its other headers. */
export const PLACES_LENGTH_MAX = 12_000;

const PLACE = /^([\w.-]{1,32})~(\d{1,12})~(\d{1,12})$/;

/** How many bytes of each stream a reader has had, from each source in a job's log. */
export class LogPlaces {
  readonly #counts = new Map<string, [stdout: number, stderr: number]>();

  static parse(text: string): LogPlaces {
    const places = new LogPlaces();
    for (const place of text.split(",")) {
      const [, source, stdout, stderr] = PLACE.exec(place) ?? [];
      if (source === undefined)
        throw invalid("is not a list of places", "Write each as SOURCE~STDOUT~STDERR, in bytes.");
      places.#counts.set(source, [Number(stdout), Number(stderr)]);
    }
    return places;
  }

  get sources(): string[] {
    return [...this.#counts.keys()];
  }

  at(source: string, stream: number): number {
    return this.#counts.get(source)?.[stream === STDERR ? 1 : 0] ?? 0;
  }

  advance(source: string, { type, bytes }: Frame): void {
    const counts = this.#counts.get(source) ?? [0, 0];
    counts[type === STDERR ? 1 : 0] += bytes.length;
    this.#counts.set(source, counts);
  }

  toString(): string {
    return [...this.#counts].map(([source, counts]) => [source, ...counts].join("~")).join(",");
  }
}

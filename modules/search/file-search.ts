import {
  afterLastNewline,
  countNewlines,
  NEWLINE,
  nextNewline,
  paddedBuffer,
} from "../shared/bytes";
import { File } from "../shared/file";
import { print, printNumber, printRange } from "../shared/output";
import { LineBlocks } from "./line-blocks";
import { LongLine } from "./long-line";
import { Matcher } from "./matcher";

const COLON: u8 = 58;
/** The host opens no longer path. */
const PATH_BYTES_MAX = 4096;
/** The name that comes before each line, with its colon. A UTF-16 unit takes up to three bytes. */
const prefix = paddedBuffer(3 * PATH_BYTES_MAX + 1);

/** What is printed. If several are asked for, the later one here wins. */
export enum Listing {
  Lines,
  Counts,
  Names,
}

export class SearchOptions {
  listing: Listing = Listing.Lines;
  isInverted: bool = false;
  printsNames: bool = false;
  printsNumbers: bool = false;
  selectedMax: i64 = i64.MAX_VALUE;
}

/** Searches one file and prints what it finds. */
export class FileSearch {
  private file: File;
  private matcher: Matcher;
  private options: SearchOptions;
  private selectedMax: i64;
  /** It is 0 until the name is first printed. */
  private prefixEnd: usize = 0;
  private selected: i64 = 0;
  /** Maintained only if line numbers are printed, because counting slows the search. */
  private lineNumber: i64 = 1;

  constructor(file: File, matcher: Matcher, options: SearchOptions) {
    this.file = file;
    this.matcher = matcher;
    this.options = options;
    this.selectedMax = options.listing === Listing.Names ? 1 : options.selectedMax;
  }

  run(): void {
    const path = this.file.path;
    const blocks = new LineBlocks(this.file);
    if (!blocks.begin()) return;
    while (!this.hasEnough() && blocks.next()) {
      const longLine = blocks.longLine;
      if (longLine) this.searchLongLine(longLine);
      else this.searchBlock(blocks.start, blocks.end);
    }
    if (this.options.listing === Listing.Names && this.selected > 0) print(`${path}\n`);
    if (this.options.listing === Listing.Counts) {
      this.printName();
      printNumber(this.selected, NEWLINE);
    }
  }

  private searchBlock(start: usize, end: usize): void {
    const matcher = this.matcher;
    const isInverted = this.options.isInverted;
    const printsLines = this.options.listing === Listing.Lines;
    matcher.adaptTo(start, end);
    for (let at = start; at < end && !this.hasEnough(); ) {
      const hit = matcher.find(at, end);
      if (hit === end) {
        this.takeLines(at, end, isInverted);
        return;
      }
      const lineStart = isInverted || printsLines ? afterLastNewline(at, hit) : at;
      if (lineStart > at) this.takeLines(at, lineStart, isInverted);
      at = nextNewline(hit, end) + 1;
      if (isInverted) this.lineNumber++;
      else this.selectLine(lineStart, at);
    }
  }

  private searchLongLine(line: LongLine): void {
    if (line.matches(this.matcher) !== this.options.isInverted) {
      this.selected++;
      if (this.options.listing === Listing.Lines) {
        this.printPrefix();
        line.print();
      }
    }
    this.lineNumber++;
  }

  private takeLines(start: usize, end: usize, areSelected: bool): void {
    const options = this.options;
    const printsLines = options.listing === Listing.Lines;
    if (!areSelected) {
      if (options.printsNumbers) this.lineNumber += countNewlines(start, end);
      return;
    }
    const count = countNewlines(start, end);
    const hasPrefixes = printsLines && (options.printsNames || options.printsNumbers);
    if (!hasPrefixes && count <= this.selectedMax - this.selected) {
      this.selected += count;
      if (printsLines) printRange(start, end);
      return;
    }
    for (let at = start; at < end && !this.hasEnough(); ) {
      const lineEnd = nextNewline(at, end) + 1;
      this.selectLine(at, lineEnd);
      at = lineEnd;
    }
  }

  @inline
  private selectLine(start: usize, end: usize): void {
    if (this.options.listing === Listing.Lines) {
      this.printPrefix();
      printRange(start, end);
    }
    this.selected++;
    this.lineNumber++;
  }

  private printPrefix(): void {
    this.printName();
    if (this.options.printsNumbers) printNumber(this.lineNumber, COLON);
  }

  private printName(): void {
    if (!this.options.printsNames) return;
    if (this.prefixEnd === 0) {
      const path = this.file.path;
      const length = min(path.length, PATH_BYTES_MAX);
      this.prefixEnd = prefix + String.UTF8.encodeUnsafe(changetype<usize>(path), length, prefix);
      store<u8>(this.prefixEnd++, COLON);
    }
    printRange(prefix, this.prefixEnd);
  }

  @inline
  private hasEnough(): bool {
    return this.selected >= this.selectedMax;
  }
}

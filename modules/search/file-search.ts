import { afterLastNewline, countNewlines, nextNewline, utf8 } from "../shared/bytes";
import { startOfText } from "../shared/encodings";
import { File } from "../shared/file";
import { print, printBytes, printRange } from "../shared/output";
import { LineBlocks } from "./line-blocks";
import { LongLine } from "./long-line";
import { Matcher } from "./matcher";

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
  private prefix: Uint8Array;
  private selected: i64 = 0;
  /** Maintained only if line numbers are printed, because counting slows the search. */
  private lineNumber: i64 = 1;

  constructor(file: File, matcher: Matcher, options: SearchOptions) {
    this.file = file;
    this.matcher = matcher;
    this.options = options;
    this.prefix = utf8(options.printsNames ? `${file.path}:` : "");
  }

  run(): void {
    const path = this.file.path;
    const start = startOfText(this.file);
    if (start < 0) return;
    const blocks = new LineBlocks(this.file, start);
    while (!this.hasEnough() && blocks.next()) {
      const longLine = blocks.longLine;
      if (longLine) this.searchLongLine(longLine);
      else this.searchBlock(blocks.start, blocks.end);
    }
    if (this.options.listing === Listing.Names && this.selected > 0) print(`${path}\n`);
    if (this.options.listing === Listing.Counts) {
      printBytes(this.prefix);
      print(`${this.selected}\n`);
    }
  }

  private searchBlock(start: usize, end: usize): void {
    for (let at = start; at < end && !this.hasEnough(); ) {
      const hit = this.matcher.find(at, end);
      const lineStart = afterLastNewline(at, hit);
      const lineEnd = hit === end ? end : nextNewline(hit, end) + 1;
      this.takeLines(at, lineStart, this.options.isInverted);
      this.takeLines(lineStart, lineEnd, !this.options.isInverted);
      at = lineEnd;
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
    if (!areSelected) {
      if (this.options.printsNumbers) this.lineNumber += countNewlines(start, end);
      return;
    }
    for (let at = start; at < end && !this.hasEnough(); this.lineNumber++) {
      const lineEnd = nextNewline(at, end) + 1;
      if (this.options.listing === Listing.Lines) {
        this.printPrefix();
        printRange(at, lineEnd);
      }
      this.selected++;
      at = lineEnd;
    }
  }

  private printPrefix(): void {
    printBytes(this.prefix);
    if (this.options.printsNumbers) print(`${this.lineNumber}:`);
  }

  private hasEnough(): bool {
    return this.selected >= (this.options.listing === Listing.Names ? 1 : this.options.selectedMax);
  }
}

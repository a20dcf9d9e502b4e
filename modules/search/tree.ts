import { ByteSet } from "./byte-set";

export const UNBOUNDED = -1;

export enum Kind {
  Byte,
  Check,
  Sequence,
  Choice,
  Repeat,
}

/** A zero-width assertion about a position between two bytes. */
export enum Condition {
  LineStart,
  LineEnd,
  WordStart,
  WordEnd,
  WordEdge,
  NoWordEdge,
  NoWordBefore,
  NoWordAfter,
}

/** A parsed pattern. AssemblyScript has no unions, so each kind uses only some of the fields. */
export class Tree {
  kind: Kind = Kind.Sequence;
  bytes: ByteSet | null = null;
  condition: Condition = Condition.LineStart;
  parts: Tree[] = [];
  least: i32 = 0;
  most: i32 = 0;

  static byte(bytes: ByteSet): Tree {
    return { kind: Kind.Byte, bytes };
  }

  static check(condition: Condition): Tree {
    return { kind: Kind.Check, condition };
  }

  static sequence(parts: Tree[]): Tree {
    return { kind: Kind.Sequence, parts };
  }

  static choice(parts: Tree[]): Tree {
    return { kind: Kind.Choice, parts };
  }

  static repeat(part: Tree, least: i32, most: i32): Tree {
    return { kind: Kind.Repeat, parts: [part], least, most };
  }
}

import { expect } from "vitest";

const ID = /\b[je]-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b\d+-[0-9a-f]{12}\b/g;
const isId = (key, text) => key === "inquiryId" || text.match(ID)?.[0] === text;

/** Compares today's messages with recorded ones, and learns which of today's IDs each recorded ID is. */
export class Matcher {
  ids = new Map();
  #varying;

  /** The fields in `varying` differ from run to run, so only their shapes are compared. */
  constructor(varying) {
    this.#varying = new Set(varying);
  }

  /** Whether `today` has every field of `recorded`, with the same value. It may have more. */
  covers(today, recorded) {
    const ids = new Map(this.ids);
    const isMatch = this.#covers(today, recorded, "", ids, false);
    if (isMatch) this.ids = ids;
    return isMatch;
  }

  #covers(today, recorded, key, ids, isShapeOnly) {
    if (typeof today !== typeof recorded || Array.isArray(today) !== Array.isArray(recorded))
      return false;
    const shapeOnly = isShapeOnly || this.#varying.has(key);
    if (Array.isArray(recorded) && !shapeOnly && today.length !== recorded.length) return false;
    if (Array.isArray(recorded) && shapeOnly)
      return (
        recorded.length === 0 ||
        today.length === 0 ||
        this.#covers(today[0], recorded[0], key, ids, true)
      );
    if (typeof recorded === "object")
      return Object.entries(recorded).every(([name, value]) =>
        this.#covers(today?.[name], value, name, ids, shapeOnly),
      );
    if (shapeOnly) return true;
    if (typeof recorded !== "string" || !isId(key, recorded)) return today === recorded;
    if (!ids.has(recorded) && ![...ids.values()].includes(today)) ids.set(recorded, today);
    return ids.get(recorded) === today;
  }

  /** Waits until one of `heard`, which grows, covers `recorded`. */
  async hears(heard, recorded) {
    await expect
      .poll(() => (heard.some((each) => this.covers(each, recorded)) ? recorded : heard), {
        message: "Nothing that was sent today has all that the released side reads",
      })
      .toBe(recorded);
  }

  /** A recorded value, with today's IDs. */
  translate(recorded) {
    let text = JSON.stringify(recorded);
    for (const [before, today] of this.ids) text = text.replaceAll(before, today);
    return JSON.parse(text);
  }
}

export class Failure extends Error {}
export function parse() {}

import { Failure as OtherFailure } from "./lib/failure.mjs";

class Failure extends Error {
  name = this.constructor.name;
  static of = (message) => new Failure(message);
}
function parse() {}
console.log(String(Failure.of("x")), OtherFailure.name, parse.name);

/** @import { KubeObject, Operation, Request } from "./shapes.js" */

import * as input from "davit:plugin/input@1.0.0";
import * as verdict from "davit:plugin/verdict@1.0.0";
import { Call } from "./call.js";
import { ask, decode, encode } from "./host.js";

/** One call of an admission hook. A hook that says nothing allows the request. */
export class Admission extends Call {
  /** @type {Request} */
  request = decode(input.request());
  /** @type {Uint8Array | undefined} */
  #mutated;

  /**
   * The object as it was before the request. On DELETE only this one exists.
   * @param {string[]} [fields]
   * @returns {KubeObject | undefined}
   */
  oldObject(fields) {
    return decode(ask(() => input.oldObject(encode({ fields }))));
  }

  /** Takes back an earlier denial. */
  allow() {
    verdict.allow();
  }

  /**
   * Refuses the request.
   * @param {string} message
   */
  deny(message, code = 403) {
    verdict.deny(code, message);
  }

  /**
   * Shows a warning to the client.
   * @param {string} message
   */
  warn(message) {
    verdict.warn(message);
  }

  /**
   * Appends operations to the answer of a mutating hook. `mutate` does not see them.
   * @param {Operation[]} operations
   */
  patch(operations) {
    if (operations.length > 0) verdict.patch(encode(operations));
  }

  /**
   * Lets `edit` change the object in place, and patches in the changes. It does nothing on DELETE.
   * @param {(object: KubeObject) => void} edit
   */
  mutate(edit) {
    const current = this.#mutated ?? ask(() => input.object(encode({})));
    if (!current) return;
    const edited = decode(current);
    edit(edited);
    this.#mutated = encode(edited);
    this.patch([...diff("", decode(current), decode(this.#mutated))]);
  }
}

/** @param {unknown} value */
const isMap = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/**
 * @param {string} path
 * @param {any} before
 * @param {any} after
 * @returns {Generator<Operation>}
 */
function* diff(path, before, after) {
  const sameLength = Array.isArray(before) && Array.isArray(after) && before.length === after.length;
  if (sameLength || (isMap(before) && isMap(after))) {
    for (const key of new Set([...Object.keys(before), ...Object.keys(after)])) {
      const child = `${path}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`;
      if (!Object.hasOwn(after, key)) yield { op: "remove", path: child };
      else if (!Object.hasOwn(before, key)) yield { op: "add", path: child, value: after[key] };
      else yield* diff(child, before[key], after[key]);
    }
  } else if (before !== after) {
    yield { op: "replace", path, value: after };
  }
}

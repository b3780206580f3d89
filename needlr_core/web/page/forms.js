// Makes a form from a JSON Schema. Each field is `{ node, read }`, and `read()` gives its value.
// A field that nobody changed gives exactly the value that it began with.

// `schema` is the field's own part of `root`. `isOptional` means that it may be left out.
function fieldFor(root, schema, value, label, isOptional = false) {
  schema = resolved(root, schema);
  if (value === undefined) value = schema.default;
  const variants = variantsOf(root, schema, value);
  const kinds = variants.filter((variant) => variant.type !== "null");
  const isNullable = kinds.length < variants.length;
  const place = {
    root,
    label,
    help: schema.description,
    mayBeEmpty: isOptional || isNullable,
    empty: isNullable ? null : undefined,
  };
  // A tag, such as the `kind` of a model in a union, leaves nothing to choose.
  if ("const" in schema && (value ?? schema.const) === schema.const && !place.mayBeEmpty)
    return { node: "", read: () => schema.const };
  if (kinds.every((kind) => kind.enum))
    return choiceField(
      place,
      kinds.flatMap((kind) => kind.enum),
      value,
    );
  // Pydantic's `Decimal` is a number or a string. As a string, it keeps every digit.
  const isDecimal = kinds.map((kind) => kind.type).join() === "number,string";
  if (isDecimal && Number.isFinite(Number(value ?? 0)))
    return numberField(place, kinds[0], value, typeOf(value) === "number" ? exactNumber : String);
  if (kinds.length > 1) return unionField(place, kinds, value);
  const [kind] = kinds;
  switch (kind.type) {
    case "boolean":
      return place.mayBeEmpty || value === undefined
        ? choiceField(place, [true, false], value)
        : tickField(place, value);
    case "integer":
    case "number":
      return numberField(place, kind, value, exactNumber);
    case "array":
    case "object":
      if (place.mayBeEmpty) return optionalGroup(place, kind, value);
      return (kind.type === "array" ? listField : recordField)(place, kind, value ?? undefined);
    default:
      return textField(place, kind, value);
  }
}

// Follows `$ref`, and turns `const` into `enum`.
function resolved(root, schema) {
  let { $ref, allOf, ...own } = isRecord(schema) ? schema : {};
  if ($ref)
    own = {
      ...resolved(
        root,
        $ref
          .split("/")
          .slice(1)
          .reduce((part, name) => part?.[name], root),
      ),
      ...own,
    };
  if (allOf) own = Object.assign({}, ...allOf.map((part) => resolved(root, part)), own);
  return "const" in own ? { ...own, enum: [own.const] } : own;
}

// One schema for each type that the value may have. The value's own type is always among them.
function variantsOf(root, schema, value) {
  const union = schema.anyOf ?? schema.oneOf;
  const types = schema.type ?? (schema.enum ? "choice" : typeOf(value ?? ""));
  const variants = union
    ? union.flatMap((variant) => variantsOf(root, resolved(root, variant)))
    : [types].flat().map((type) => ({ ...schema, type }));
  const isCovered = value === undefined || variants.some((variant) => fits(root, variant, value));
  return isCovered ? variants : [...variants, { type: typeOf(value) }];
}

function typeOf(value) {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return typeof value === "bigint" ? "number" : typeof value;
}

function fits(root, kind, value) {
  if (kind.enum) return kind.enum.some((choice) => toJson(choice) === toJson(value));
  if (kind.type === "integer") return typeOf(value) === "number" && Number.isInteger(Number(value));
  if (kind.type !== typeOf(value)) return false;
  if (kind.type !== "object") return true;
  const hasTag = ([name, part]) =>
    !(name in value) || (resolved(root, part).const ?? value[name]) === value[name];
  return (
    (kind.required ?? []).every((name) => name in value) &&
    Object.entries(kind.properties ?? {}).every(hasTag)
  );
}

// A control with its label and its help. Once it is changed, it also says what it was.
function labelled(place, control, value, parse) {
  const isTick = control.type === "checkbox";
  const state = () => (isTick ? control.checked : control.value);
  const first = state();
  const isChanged = () => state() !== first;
  const was = element("p", { className: "was", hidden: true }, `Was: ${valueInWords(value)}`);
  const help = place.help && element("p", { className: "quiet", id: newId() }, place.help);
  const label = element(
    "label",
    { htmlFor: (control.id = newId()) },
    place.label,
    place.mayBeEmpty && " (optional)",
  );
  if (help) control.setAttribute("aria-describedby", help.id);
  const isClearable = control.type === "textarea" && value !== undefined;
  control.required = !isTick && !isClearable && !place.mayBeEmpty;
  control.addEventListener("input", () => (was.hidden = value === undefined || !isChanged()));
  const parts = isTick ? [control, label, help] : [label, help, control];
  return {
    node: element("div", { className: isTick ? "field tick" : "field" }, ...parts, was),
    read: () =>
      !isChanged()
        ? value === undefined
          ? place.empty
          : value
        : state() === ""
          ? place.empty
          : parse(state()),
  };
}

function textField(place, kind, value) {
  const isDate = kind.format === "date" && /^(\d{4}-\d\d-\d\d)?$/.test(value ?? "");
  // Not every browser fits the box to its text, and a reviewer must see all of it.
  const rows = (value ?? "")
    .split("\n")
    .reduce((sum, line) => sum + 1 + Math.floor(line.length / 40), 0);
  const control = isDate
    ? element("input", { type: "date" })
    : element("textarea", { rows, dir: "auto" });
  control.value = value ?? "";
  const empty = place.empty === null || value === undefined ? place.empty : "";
  return labelled({ ...place, empty }, control, value, String);
}

// Not `type="number"`: there, some browsers drop the comma of "12,50" and give 1250.
function numberField(place, kind, value, parse) {
  const control = element("input", { value: String(value ?? ""), autocomplete: "off" });
  control.addEventListener("input", () =>
    control.setCustomValidity(numberMistake(place, kind, control.value.trim())),
  );
  return labelled(place, control, value, (text) =>
    text.trim() ? parse(text.trim()) : place.empty,
  );
}

const exactNumber = (text) => (/^-?\d{16,}$/.test(text) ? BigInt(text) : Number(text));

function numberMistake(place, kind, text) {
  if (!text && place.mayBeEmpty) return "";
  if (kind.type === "integer" && !/^-?\d+$/.test(text)) return "Write a whole number, such as 12.";
  if (!/^-?\d*\.?\d+$/.test(text)) return "Write a number, such as 12 or 12.50.";
  const number = Number(text);
  if (number < kind.minimum) return `It must be at least ${kind.minimum}.`;
  if (number > kind.maximum) return `It must be at most ${kind.maximum}.`;
  if (number <= kind.exclusiveMinimum) return `It must be more than ${kind.exclusiveMinimum}.`;
  if (number >= kind.exclusiveMaximum) return `It must be less than ${kind.exclusiveMaximum}.`;
  return "";
}

const tickField = (place, value) =>
  labelled(place, element("input", { type: "checkbox", checked: value }), value, Boolean);

function choiceField(place, choices, value) {
  const chosen = choices.findIndex((choice) => toJson(choice) === toJson(value));
  const blank =
    (place.mayBeEmpty || chosen < 0) && new Option(place.mayBeEmpty ? "None" : "Choose", "");
  const options = choices.map(
    (choice, index) => new Option(valueInWords(choice), index, false, index === chosen),
  );
  const control = element("select", {}, blank, ...options);
  control.value = chosen < 0 ? "" : chosen;
  return labelled(place, control, value, (index) => choices[index]);
}

// A group with no label is the whole form.
function group(place, ...children) {
  if (!place.label) return element("div", { className: "fields" }, ...children);
  const help = place.help && element("p", { className: "quiet" }, place.help);
  return element(
    "fieldset",
    { className: "group" },
    element("legend", {}, place.label),
    help,
    ...children,
  );
}

// A switch, and below it the field that `make` gives for its state. That may be none.
function switched(place, control, value, make) {
  const holder = element("div", { className: "fields" });
  let field;
  const show = () => {
    field = make(control.read());
    holder.replaceChildren(field ? field.node : "");
  };
  control.node.addEventListener("input", show);
  show();
  return {
    node: element("div", { className: "fields" }, control.node, holder),
    read: () => (field ? field.read() : value === undefined ? undefined : place.empty),
  };
}

function optionalGroup(place, kind, value) {
  const tick = tickField({ label: `Include ${place.label.toLowerCase()}` }, value != null);
  const { default: _, ...plain } = kind;
  return switched(
    place,
    tick,
    value,
    (isOn) => isOn && fieldFor(place.root, plain, value ?? undefined, place.label),
  );
}

const KIND_NAMES = {
  string: "Text",
  integer: "Whole number",
  number: "Number",
  boolean: "Yes or no",
  array: "List",
  object: "Details",
};

function unionField(place, kinds, value) {
  const names = kinds.map(
    (kind, index) =>
      `${index + 1}. ${kind.title ? inWords(kind.title) : (KIND_NAMES[kind.type] ?? "Choice")}`,
  );
  const first = kinds.findIndex((kind) => value != null && fits(place.root, kind, value));
  const choice = choiceField(
    { ...place, label: `Kind of ${place.label.toLowerCase()}` },
    names,
    names[first],
  );
  return switched(place, choice, value, (name) => {
    const index = names.indexOf(name);
    return (
      index >= 0 &&
      fieldFor(place.root, kinds[index], index === first ? value : undefined, place.label)
    );
  });
}

// Rows that a person can add and remove. `make(item, number)` gives the field of one.
function editableRows(place, items, make) {
  const fields = new Set();
  const holder = element("div", { className: "fields" });
  const changed = () => holder.dispatchEvent(new Event("input", { bubbles: true }));
  let count = 0;
  const addRow = (item) => {
    const field = make(item, ++count);
    const remove = button("Remove", () => {
      fields.delete(field);
      row.remove();
      add.focus();
      changed();
    });
    remove.ariaLabel = `Remove ${place.label} ${count}`;
    const row = element("div", { className: "row" }, field.node, remove);
    fields.add(field);
    holder.append(row);
    return row;
  };
  const add = button("Add", () => {
    addRow().querySelector("input, select, textarea, button").focus();
    changed();
  });
  add.ariaLabel = `Add to ${place.label}`;
  for (const item of items) addRow(item);
  return { node: group(place, holder, add), read: () => [...fields].map((field) => field.read()) };
}

function listField(place, kind, value = []) {
  const itemField = (schema, item, number) =>
    fieldFor(place.root, schema, item, `${place.label} ${number}`);
  if (!kind.prefixItems || value.length > kind.prefixItems.length) {
    return editableRows(place, value, (item, number) => itemField(kind.items, item, number));
  }
  const fields = kind.prefixItems.map((schema, index) =>
    itemField(schema, value[index], index + 1),
  );
  return {
    node: group(place, ...fields.map((field) => field.node)),
    read: () => fields.map((field) => field.read()),
  };
}

function recordField(place, kind, value = {}) {
  if (!kind.properties && place.label) return mappingField(place, kind, value);
  // Only `required` keeps the declared order. A value that the schema does not name is shown too.
  const names = new Set([
    ...(kind.required ?? []),
    ...Object.keys(kind.properties ?? {}),
    ...Object.keys(value),
  ]);
  const given = new Map(Object.entries(value));
  const fields = [...names].map((name) => {
    const schema = kind.properties?.[name];
    const isOptional =
      !kind.required?.includes(name) && !given.has(name) && schema?.default === undefined;
    return [
      name,
      fieldFor(place.root, schema, given.get(name), labelOf(name, schema?.title), isOptional),
    ];
  });
  return {
    node: group(place, ...fields.map(([, field]) => field.node)),
    read: () => Object.fromEntries(fields.map(([name, field]) => [name, field.read()])),
  };
}

// Pydantic makes the title "Is Gift" of `is_gift`. A title that says more is kept as it is.
function labelOf(name, title) {
  return title && title.toLowerCase() !== inWords(name).toLowerCase() ? title : inWords(name);
}

// An object whose names are free, as in `dict[str, int]`.
function mappingField(place, kind, value) {
  const entries = editableRows(place, Object.entries(value), ([name, item] = []) => {
    const pair = [
      fieldFor(place.root, {}, name, "Name"),
      fieldFor(place.root, kind.additionalProperties, item, "Value"),
    ];
    return {
      node: group({}, ...pair.map((field) => field.node)),
      read: () => pair.map((field) => field.read()),
    };
  });
  return { node: entries.node, read: () => Object.fromEntries(entries.read()) };
}

"""Explains an exception from a learner's code: their line, its tensors, and what it means."""

import inspect
import linecache
import re
import reprlib
import traceback
from types import FrameType

import torch
from torch import Tensor, nn

from gptcourse.catalog import exercises
from gptcourse.checks.findings import ATTEMPT, Mistake

# Errors that mean several things. The first pattern is for their line and its values, and \1 is
# its first group. The second is for the error. These are tried before MEANINGS.
MEANINGS_BY_LINE = [
    ("X-math-on-tensor", r"math\.(sqrt|exp|log)\(", r"can(not)? be converted",
     r"`math.\1` takes one plain number. A tensor has a method for it: `(...).\1()`."),
    ("X-not-callable", r"\.(mT|T|values|indices|shape|device)\(", r"object is not callable",
     r"`.\1` is an attribute, not a method, so it takes no parentheses."),
    ("X-not-layer", r"(self\.\w+): \d\.\d", r"'float' object is not callable",
     r"`\1` is only a number. To drop at that rate, make an nn.Dropout from it in `__init__`."),
    ("X-layer-or-tensor", r"(?s)\bembed\(.*(self\.\w+_emb)\(", r"'Tensor' object is not callable",
     r"`embed` looks the ids up itself. Give it the layer, `\1`, and not what the layer returns."),
    ("X-join", r"\(\d+, \d+, \d+, \d+\) tensor|stack\(", r"mat1 and mat2 shapes",
     "A linear layer needs an input whose last axis is its n_in. How did you join the pieces? "
     "`torch.stack` adds a new axis, and `torch.cat` lengthens one that is already there."),
    ("X-values-indices", r"topk\(|\.sort\(|torch\.return", r"tuple indices must",
     "`topk` and `sort` return a pair. Pick its `.values` or its `.indices`, and index that."),
    ("X-tuple", r"named_\w+\(|: \('\w", r"'tuple' object has no attr",
     "`named_parameters()` gives (name, tensor) pairs. `parameters()` gives the tensors alone."),
]  # fmt: skip

# The first pattern that is found in "ErrorType: message" wins. \1 is its first group.
MEANINGS = [
    ("H-no-super", r"before Module.__init__|no attribute '_(modules|parameters|buffers|\w+_hooks)'",
     "nn.Module must set itself up before it can hold layers. Start `__init__` with "
     "`super().__init__()`."),
    ("H-no-super", r"descriptor '__init__' (of|requires a) 'super'",
     "`super` must be called too: `super().__init__()`."),
    ("P-call-modulelist", r'Module \[Module(List|Dict)\] is missing the required "forward"',
     "An nn.ModuleList only holds modules and cannot be called. Loop over it and call each one."),
    ("X-name", r"NameError: name '(\w+)'",
     r"`\1` is not an argument, a local variable or an import. If you defined it in another cell, "
     "use an argument instead: your answer must work outside this notebook. If it belongs to "
     r"`__init__`, keep it as `self.\1`. Otherwise check the spelling."),
    ("X-name", r"UnboundLocalError: .*variable '(\w+)'",
     r"`\1` is read before it has a value. Is there a path through your code that never sets it?"),
    ("X-recursion", r"RecursionError",
     "Your code calls itself without end. Did you mean to call one of its parts?"),
    ("X-none", r"NoneType",
     "Something on this line is None: an optional argument that was left out, or the result of a "
     "call that returns nothing, such as `list.sort()` or a function without `return`."),
    ("X-list-index", r"list indices must be .* not tuple",
     "A list takes one index at a time, as in `rows[i][j]`. Only a tensor takes `[i, j]`."),
    ("X-size-comma", r"must be tuple of ints, not int",
     "A shape is a tuple, and a tuple of one needs its comma: `(n,)`. `(n)` is just the number."),
    ("X-tuple", r"tuple indices must|'tuple' object has no attr|not tuple|for .*: .*'tuple'",
     "Something here is a tuple, not a tensor. A model returns `(logits, loss)` and `get_batch` "
     "returns `(x, y)`: unpack the pair first."),
    ("X-values-indices", r"torch\.return_types",
     "`topk`, `sort` and `max` along an axis return a pair. Pick its `.values` or its `.indices`."),
    ("X-not-called", r"builtin_function_or_method|'(method|function)' object|not method",
     "A method is used here without being called. Are its parentheses missing?"),
    ("X-not-layer", r"is not a Module subclass",
     "A container of layers takes layer objects: `nn.ReLU()`, not `nn.ReLU` or `F.relu`. "
     "nn.Sequential takes them one by one, so put `*` before a list. nn.ModuleList takes a list."),
    ("X-layer-or-tensor", r"(operand type|must be Tensor, not|but got).*(Linear|Embedding|Dropout|"
     r"LayerNorm|Softmax)\b|'(Linear|Embedding|Dropout|Softmax)' object (is not sub|has no attr)",
     "A layer is used here as if it were a tensor. Create it first, then call it on a tensor, as "
     "in `layer(x)`, and work with the result."),
    ("X-not-callable", r"object is not callable",
     "The thing before the parentheses is not a function or a layer. Lists, dicts, tensors and "
     "`.shape` take square brackets. Or did another value take over the name?"),
    ("X-attribute", r"AttributeError: (.*) has no attribute '(\w+)'",
     r"There is no `\2` on \1. Check the spelling, that the object is what you think it is, and, "
     "for one of your own, that `__init__` sets it with `self.` before it is used."),
    ("X-float-size", r"'float' object cannot be interpreted|slice indices must be int|"
     r"empty\(\).*(invalid comb|tuple of ints)|must be (tuple of )?ints?,.*float",
     "A size or a position must be an int. Wrap it in `int(...)`: `/` always gives a float, and "
     "`*` and `//` give one if either side is a float."),
    ("X-needs-tensor", r"must be Tensor, not (\w+)|expected Tensor as element",
     "This torch function needs a tensor and got a plain Python value. For the root of a number "
     "use `math.sqrt` or `** 0.5`; for the positions 0 to T - 1, `torch.arange`."),
    ("X-tensor-list", r"only (one element|integer) tensors.* can be converted",
     "A tensor of several numbers is used where one number is expected. To join a list of tensors "
     "use `torch.stack` or `torch.cat`, not `torch.tensor`."),
    ("X-tensor-bool", r"Boolean value of Tensor",
     "`if`, `and`, `min` and `max` need one truth value, and a tensor holds many. To see whether "
     "an argument was given, test `is None`. (nn.CrossEntropyLoss also says this if it is given "
     "tensors before it has been created; `F.cross_entropy` takes them directly.)"),
    ("K-args-swapped", r"must be a multiple of n_head",
     "Look at the two numbers: n_embd and n_head seem to have changed places. MultiHead takes "
     "n_head first, and Block takes n_embd first."),
    ("X-dropout-argument", r"dropout probability has to be",
     "Something other than the rate has arrived as `dropout`. Check the order of the arguments."),
    ("G-no-flatten", r"Expected target size|Expected input batch_size|multi-target not|"
     r"Expected floating point type for target|log_softmax.* not implemented for 'Long'",
     "Cross-entropy takes the logits first, as (N, vocab_size), then the targets, as (N,). Merge "
     "the B and T axes of both."),
    ("S-no-softmax", r"probability tensor contains|invalid multinomial distribution",
     "torch.multinomial needs probabilities: finite, and none below 0. Did the logits go through "
     "a softmax along the vocabulary axis, with at least one of them left above -inf?"),
    ("M-noncontiguous", r"view size is not compatible",
     "`view` cannot follow a transpose, which leaves the numbers out of order in memory. "
     "`reshape` can."),
    ("X-reshape", r"shape '.*' is invalid for input",
     "A new shape must hold exactly as many numbers as the old one. Take the sizes from the "
     "tensor's own `.shape`."),
    ("X-matmul", r"shapes cannot be multiplied|batch2 tensor|size mismatch, got",
     "In `a @ b` the last axis of `a` must match the next-to-last axis of `b`. Likewise an "
     "nn.Linear(n_in, n_out) needs an input whose last axis is n_in."),
    ("X-broadcast", r"must match the (existing )?size|match the broadcast shape|shape of the mask",
     "Shapes are lined up from the right, and each pair of sizes must be equal or 1. Was an axis "
     "dropped? A slice such as `-1:` keeps the axis that a plain index drops, and `keepdim=True` "
     "keeps the one that a sum or a mean uses up."),
    ("X-join", r"Sizes of tensors must match|same number of dimensions|stack expects each",
     "Tensors to be joined must agree on every axis but the one along which they are joined. "
     "Check their shapes, and `dim`, which is 0 unless you give it."),
    ("X-norm-size", r"normalized_shape",
     "nn.LayerNorm takes the size of its input's last axis, which is n_embd."),
    ("X-axis", r"Dimension out of range|too many indices|values to unpack|must be a 3D|"
     r"prob_dist must be|tuple index out of range|number of (subscripts|dimensions)",
     "Your code expects a different number of axes, or of values, than there are. Compare it with "
     "the shapes in the docstring."),
    ("X-index", r"out of range|out of bounds",
     "An index is past the end. A table with n rows takes the indices 0 to n - 1."),
    ("X-dtype", r"dtype|scalar type|[Bb]oolean (mask|tensor)|not implemented for '|can't be cast|"
     r"used as indices must be",
     "A tensor holds the wrong kind of number. Ids are integers (`.long()`), masks are booleans "
     "(`.bool()`, or a comparison), and everything that is learned or averaged is `.float()`."),
    ("X-inplace", r"in-?place operation",
     "A tensor that the backward pass needs was overwritten. Replace `+=`, `/=` and methods that "
     "end in `_` with forms that make a new tensor."),
    ("X-no-graph", r"does not require grad|'float' object.*backward|requires grad",
     "Gradients need an unbroken chain of torch operations. `.item()`, `.detach()`, NumPy and "
     "`torch.no_grad()` all cut it."),
    ("X-arguments", r"positional argument|keyword argument|invalid combination|multiple values|"
     r"argument '\w+' .*must be|missing \d+ required",
     "The call on this line does not fit what it calls. Compare the number, the order and the "
     "names of its arguments with `help(...)` on that function or class."),
]  # fmt: skip


def is_gap(error: BaseException) -> bool:
    """Whether a stub's own line raised this. torch raises the same type for real mistakes."""
    if type(error) is not NotImplementedError or error.__traceback__ is None:
        return False
    frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    in_torch = frame.f_globals.get("__name__", "").partition(".")[0] == "torch"
    return not in_torch and not error.args  # what torch's compiled code raises has a message


def is_learners(frame: FrameType) -> bool:
    return any(frame.f_globals is namespace for namespace in ATTEMPT.get().namespaces)


def describe(value: object) -> str:
    if isinstance(value, Tensor):
        kind = "" if value.dtype == torch.float32 else f" {str(value.dtype).removeprefix('torch.')}"
        return f"{tuple(value.shape)}{kind} tensor"
    if isinstance(value, nn.Module) and not list(value.children()):
        return repr(value)
    if value is None or isinstance(value, int | float | str | list | tuple | dict | set):
        return reprlib.repr(value)
    # A check's spy goes by the name of what it stands in for.
    return next(c for c in type(value).__mro__ if "gptcourse.checks" not in c.__module__).__name__


def their_line(error: BaseException) -> list[str]:
    """The deepest line of the learner's own that led to `error`, and the values that it names."""
    others = exercises().keys() - {ATTEMPT.get().name}
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    own = [
        (frame, place)
        for frame, place in zip(frames, traceback.extract_tb(error.__traceback__), strict=False)
        if is_learners(frame) and frame.f_code.co_qualname.split(".")[0] not in others
    ]
    if not own:
        return []
    frame, place = own[-1]
    first = place.lineno or 0
    rows = range(first, (place.end_lineno or first) + 1)
    code = " ".join(linecache.getline(place.filename, row).strip() for row in rows).strip()
    values = {}
    for name in re.findall(r"(?<![\w.])(?:self\.)?[A-Za-z_]\w*", code.partition("#")[0]):
        if name.startswith("self."):
            value = getattr(frame.f_locals.get("self"), name[5:], None)
        else:
            value = frame.f_locals.get(name)
        if name not in ("self", "_") and value is not None and not inspect.isroutine(value):
            values[name] = f"{name}: {describe(value)}"
    return [f"  {line}" for line in (code, ";  ".join(values.values())) if line]


def explain(error: BaseException, doing: str) -> Mistake:
    """`doing` is the call that failed, such as "Head(12, 8, 10, 0.0)"."""
    said = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"
    line = their_line(error)
    if not line and isinstance(error, TypeError) and "argument" in said:
        return Mistake(
            "X-signature",
            f"your code cannot be called as {doing}.\n{said}\n"
            "Keep the `def` lines as the task gives them, with `self` first in a method.",
        )
    lines = [f"your code crashed in the call {doing}.", *line, said]
    for diagnosis, in_line, pattern, meaning in MEANINGS_BY_LINE:
        if re.search(pattern, said) and (found := re.search(in_line, "\n".join(line))):
            return Mistake(diagnosis, "\n".join([*lines, found.expand(meaning)]))
    for diagnosis, pattern, meaning in MEANINGS:
        if found := re.search(pattern, said):
            return Mistake(diagnosis, "\n".join([*lines, found.expand(meaning)]))
    return Mistake("X-crash", "\n".join(lines))

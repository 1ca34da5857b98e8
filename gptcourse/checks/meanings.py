"""What the errors that learners meet mean: (diagnosis id, patterns, meaning)."""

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
    ("X-star", r"^(?!.*(@|matmul)).*(\.m?T ?\* |\* ?([\w.]+\.(m?T\b|transpose)|self\.value\(|v\b))",
     r"must match the size",
     "`*` multiplies entry by entry, so it needs two shapes that match. A matrix product is `@`."),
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
    ("X-name", r"UnboundLocalError: .*variable '(\w+)'",
     r"`\1` is read before it has a value. Is there a path through your code that never sets it?"),
    ("X-xor", r"bitwise_xor|operand type\(s\) for \^",
     "In Python, `^` is not a power. Write `**`, as in `x**2`."),
    ("X-recursion", r"RecursionError",
     "Your code calls itself without end. Did you mean to call one of its parts?"),
    ("X-none", r"(?<!=)NoneType",  # torch lists the options that a call left out as dtype=NoneType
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
    ("X-no-gpu", r"not compiled with|not linked with support|no NVIDIA driver|No CUDA GPUs",
     "This machine has no such device. Name none: the caller moves the model and the data."),
    ("X-device", r"on the same device|Placeholder storage has not been allocated",
     "Two tensors are on different devices. Name none, and make each with `device=x.device`."),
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
    ("X-gather-axes", r"Index tensor must have the same number of dimensions",
     "The index of `gather` or `scatter` needs as many axes as the tensor has. Add one of length 1 "
     "where you pick, with `[..., None]`."),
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

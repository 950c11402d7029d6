"""Scripts that define an objective `f`, each with one thing that changes where it has an @.

An entry is the name of what changes, then the script. A line "--- name" begins another file.
"""

PLAIN = [
    ("the function f", "def f(p): return p['x'] + @"),
    ("the objective", "f = lambda p: p['x'] + @"),
    ("the objective", "g, f, h = lambda: 5, lambda p: @, lambda: 6"),
    ("the objective", "f = (lambda: lambda p: p['x'] if p else @)()"),
    ("the function g", "def g(x): return x + @\ndef f(p): return [g(x) for x in p]"),
    ("the variable N", "N = 5\ndef f(p): return N\nif __name__ == '__main__':\n    N = @"),
    ("the variable N", "N = [1, 1.0][@ - 1]\ndef f(p): return N"),
    ("the variable N", "if @ == 2: N = 1\ndef f(p): return N"),
    ("the variable objective.k", "def f(p, k=@): return k"),
    ("the variable objective.k", "def f(p, *, k=@): return k"),
    ("the variable objective.k", "def f(p): return f.k\nf.k = @"),
    ("the variable objective.c['n']", "def make(c): return lambda p: c\nf = make({'n': @})"),
    (
        "the variable a.k",
        "def make(k): return lambda: k\na, b = make(@), make(3 - @)\ndef f(p): return a() / b()",
    ),
    (
        "the variable args.n",
        "import argparse\nargs = argparse.Namespace(n=@, out=open(__file__))\nf = lambda p: args.n",
    ),
    (
        "the variable objective[1][0]",
        "import functools\ndef g(a, p): return a\nf = functools.partial(g, [0] * 9 + [@])",
    ),
    ("the function g", "import functools\n@@functools.cache\ndef g(): return @\nf = lambda p: g()"),
    (
        "the function g",
        "import contextlib\n@@contextlib.contextmanager\ndef g(): yield @\nf = lambda p: g()",
    ),
    (
        "the function h",
        "import functools\n@@functools.singledispatch\ndef g(x): return 0\n"
        "@@g.register\ndef h(x: int): return @\nf = lambda p: g(1)",
    ),
    ("the function g", "def g(): return @\ndef f(p): return globals()[p['name']]()"),
    ("the function g", "def g(): return @\nTABLE = [{'a': {g, len}}]\nf = lambda p: TABLE"),
    ("the variable C.rate", "class C:\n    rate = @\ndef f(p): return C.rate"),
    ("the variable C.lambda_", "class C:\n    lambda_ = @\nclass D(C): ...\nf = lambda p: D"),
    ("the function C.g", "class C:\n    @@property\n    def g(s): return @\nf = lambda p: C().g"),
    (
        "the function C.g",
        "import functools\nclass C:\n    @@functools.cached_property\n    def g(s): return @\n"
        "f = lambda p: C().g",
    ),
    ("the function C.__call__", "class C:\n    def __call__(s, p): return @\nf = C()"),
    ("the variable objective.k", "class C:\n    def run(s, p): ...\nc = C(); c.k = @; f = c.run"),
    (
        "the variable c.k",
        "import dataclasses\n@@dataclasses.dataclass(slots=True, frozen=True)\n"
        "class C:\n    k: int\nc = C(@)\nf = lambda p: c",
    ),
    (
        "the variable C.k",
        "import dataclasses\n@@dataclasses.dataclass(slots=True)\nclass C:\n"
        "    k: list = dataclasses.field(default_factory=lambda: [@])\nf = lambda p: C()",
    ),
    (
        "the variable c[1]",
        "import typing\nclass C(typing.NamedTuple):\n    k: int = 0\nc = C(@)\nf = lambda p: c",
    ),
    ("the variable E.A", "import enum\nclass E(enum.Enum):\n    A = @\nf = lambda p: E.A"),
    (
        "the variable c.k",
        "class C:\n    def __reduce__(s): 1 / 0\n    def __getattr__(s, n): raise KeyError\n"
        "c = C(); c.k = @\nf = lambda p: c",
    ),
    (
        "the variable c['k']",
        "import logging, os, sqlite3, tempfile, threading, weakref, concurrent.futures as cf\n"
        "t = threading.Thread(); t.start()\n"
        "c = dict(k=@, a=threading.Lock(), b=logging.getLogger(str(os.getpid())), t=t,\n"
        "  c=(x for x in 'ab'), d=sqlite3.connect(':memory:'), e=tempfile.TemporaryFile(),\n"
        "  g=cf.ThreadPoolExecutor(), h=weakref.ref(t), i=os.environ, j=object())\nf = lambda p: c",
    ),
    (
        "the variable c[0]",
        "import random, numpy as np\n"
        "c = @, random.Random(), np.random.default_rng(), np.random.RandomState(), random.random\n"
        "f = lambda p: c",
    ),
    (
        "the variable S",
        "S = {*'abcdefg', frozenset('hijk'), (@, 'l')}\ndef f(p): return p in {'a', 'b', 'c'} | S",
    ),
    ("the variable D['a']", "D = {name: @ for name in set('abcdefg')}\nf = lambda p: D"),
    ("the variable D", "D = {(name, 1): @ for name in set('abcdefg')}\nf = lambda p: D"),
    (
        "the variable D",
        "import collections\nD = collections.OrderedDict.fromkeys(['ab', 'ba'][@ - 1])\n"
        "f = lambda p: D",
    ),
    (
        "the variable L[0][0]",
        "import os, json\nL = [[@, 'word']] * 3\n"
        "if 'moved' in os.getcwd(): L = json.loads(json.dumps(L))\nf = lambda p: L",
    ),
    (
        "the variable G",
        "class Node:\n    def __init__(s, n): s.n = n\nG = {Node(n) for n in (@, 3, 4, 5, 6)}\n"
        "for node in G: node.near = {other for other in G if other.n < node.n + 2}\n"
        "f = lambda p: G",
    ),
    ("the variable L", "L = @\nfor _ in range(5000): L = [L]\nf = lambda p: L"),
    ("the variable L[0]", "L = [@]; L.append(L)\nf = lambda p: L"),
    (
        "the variable P",
        "import pathlib\nP = pathlib.Path(__file__).parent.parent / 'data@'\nf = lambda p: P",
    ),
    (
        "the variable P",
        "import os\nP = [os.path.dirname(__file__) + f'/{n}.@' for n in range(9)]\nf = lambda p: P",
    ),
    ("the variable A", "import numpy as np\nA = np.zeros(10**5); A[777] = @\nf = lambda p: A"),
    ("the variable A", "import numpy as np\nA = np.zeros((@, 2 // @))\nf = lambda p: A"),
    ("the variable A", "import numpy as np\nA = np.array([{}, @], object)\nf = lambda p: A"),
    ("the variable A", "import numpy as np\nA = np.datetime64('200@')\nf = lambda p: A"),
    ("the variable A", "import numpy as np\nA = np.array(['200@'], 'M8')\nf = lambda p: A"),
    ("the variable A", "import numpy as np\nA = np.ma.masked_equal([1, 2], @)\nf = lambda p: A"),
    ("the variable A", "A = bytes([@] * 99)\nf = lambda p: A"),
    ("the variable K", "K = {@: 0}.keys()\nf = lambda p: K"),
    ("the variable S", "class Set(set): ...\nS = Set('abcdef@')\nf = lambda p: S"),
    ("the variable N", "N = @\nf = lambda p: eval('2 * N')"),
    ("the variable R", "import re\nR = re.compile('a@')\nf = lambda p: R"),
    ("the function g in h.py", "import h\nf = lambda p: h.g()\n--- h.py\ndef g(): return @"),
    ("the variable N in h.py", "from h import f\n--- h.py\nN = @\ndef f(p): return N"),
    ("the variable N in h.py", "import h\nh.N = @\nf = h.f\n--- h.py\nN = 0\ndef f(p): return N"),
    ("the variable N in a/b.py", "import a.b\nf = lambda p: a.b.N\n--- a/b.py\nN = @"),
    ("the variable N in h.py", "import h\nf = lambda p: getattr(h, p)\n--- h.py\nN = @"),
    (
        "the variable C",
        "from h@ import C\nf = lambda p: C\n--- h1.py\nclass C: ...\n--- h2.py\nclass C: k = 1",
    ),
    ("the file h.py", "def f(p):\n    from h import N\n--- h.py\nN = @\nraise SystemExit"),
    (
        "the file a/c.py",
        "def f(p):\n    from a import b\n--- a/__init__.py\n\n--- a/b.py\nfrom .c import N\n"
        "--- a/c.py\nN = @",
    ),
    (
        "the file a/b.py",
        "import importlib\nf = lambda p: importlib.import_module(f'a.{p}')\n--- a/b.py\nN = @",
    ),
    ("the variable N in h.py", "import h\nh.N = @\ndef f(p):\n    from h import N\n--- h.py\n"),
]

SCIENTIFIC = [
    (
        "the variable C.__init__.k",
        "import attrs\n@@attrs.frozen\nclass C: k: int = @\nf = lambda p: C",
    ),
    (
        "the variable C.k",
        "import pydantic\nclass C(pydantic.BaseModel): k: int = @\nc = C()\nf = lambda p: c",
    ),
    (
        "the variable T",
        "import pandas as pd\nT = pd.DataFrame({'a': [1, 2], 'b': ['x', 'y@']})\nf = lambda p: T",
    ),
    (
        "the variable T",
        "import os, pandas as pd\nT = pd.DataFrame({'a': [1, @]}, index=[(1, 'a'), (2, 'b')])\n"
        "T['b'], T['c'] = 3, pd.Categorical('xy'.split() * 2)\nT['d'] = pd.array([1, None])\n"
        "T['e'] = pd.Timestamp('2000', tz='UTC')\n"
        "if 'moved' in os.getcwd(): T = T.copy(); T.describe()\nf = lambda p: T",
    ),
    ("the variable T", "import pandas as pd\nT = pd.Series([1], index=[@])\nf = lambda p: T"),
    ("the variable M", "from scipy import sparse\nM = sparse.eye(3, k=@).tocsc()\nf = lambda p: M"),
    (
        "the variable model.max_depth",
        "from sklearn.tree import DecisionTreeClassifier as Tree\nclass Mine(Tree): ...\n"
        "model = Mine(max_depth=@, random_state=0).fit([[0], [1]], [0, 1])\nf = lambda p: model",
    ),
    (
        "the variable D.kwds['loc']",
        "from scipy import stats\nD = stats.norm(loc=@)\nf = lambda p: D",
    ),
]

TORCH = [
    ("the variable T", "import torch\nT = torch.arange(9.0)[::2] * @\nf = lambda p: T"),
    ("the variable T", "import torch\nT = torch.tensor(@).bfloat16()\nf = lambda p: T"),
    ("the variable T", "import torch\nT = (torch.eye(2) * @).to_sparse()\nf = lambda p: T"),
    (
        "the variable net",
        "import torch\ntorch.manual_seed(@)\nnet = torch.nn.TransformerEncoderLayer(4, 2)\n"
        "step = torch.optim.Adam(net.parameters())\nf = lambda p: (net, step, torch.Generator())",
    ),
    (
        "the function Net.forward",
        "import torch\nclass Net(torch.nn.Module):\n    @@torch.no_grad()\n"
        "    def forward(s, x): return x * @\nf = lambda p: Net()",
    ),
    (
        "the variable data",
        "import torch\nfrom torch.utils.data import DataLoader, TensorDataset\n"
        "data = DataLoader(TensorDataset(torch.ones(4) * @), shuffle=True)\nf = lambda p: data",
    ),
]

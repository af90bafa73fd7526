"""`Engine.call` cannot corrupt memory, lose an output, or take a value for a status."""

import pytest
from make import ACME
from support.machine import Machine
from support.shop import Shop

HEADER = """
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
typedef struct { int first; double second; int rest[6]; } options;
typedef struct { int *numbers; int count; } batch;
typedef enum { FINE_OK, FINE_NOT } outcome;
typedef enum { RED, GREEN } colour_code;
typedef uint32_t acme_error_code;
typedef int acme_count;
const char *acme_error(void);
int calls(int *count);
int dump(long room, char *text);
int dump_bytes(long room, unsigned char *text);
int dump_wide(long room, wchar_t *text);
int predict(int count, double *values);
int sum(int count, float *values, double *total);
int sum_const(int count, const float values[], double *total);
int length_of(char *text, size_t *length);
int poke(void *memory);
int names(int count, char **names);
int handles(int count, void **handles);
int add_up(options given, double *total);
int add_up_at(const options *given, double *total);
int defaults(int first, options *filled);
batch batch_of(int *numbers, int count);
int wrap(void *data, int **handle);
int save(uint64_t *, const char **);
int save_named(const char **out_buffer, int *outLen);
const char *save_returned(size_t *size);
int save_sized(size_t *model_size, const char **out);
int save_apart(const char **out, int format, size_t *written);
int key(const char **key, size_t *key_len);
int rows(const char **text, int *count);
int unclear(const char **text, size_t *rows);
int config(size_t *length, const char **json);
int attribute(const char **out, int *success);
int device(const char **label, uint64_t *memory);
int tensor(const char **name, size_t *size);
float half(float number);
bool is_odd(int number);
size_t size_of(size_t number);
int64_t large(int64_t number);
unsigned count_of(unsigned number);
acme_count counted(int number);
colour_code colour_of(int number);
int status(int number);
outcome outcome_of(int number);
acme_error_code code_of(int number);
"""
SOURCE = """
#include <string.h>
static int made;
static const char model[] = "a\\0b\\xff";
int calls(int *count) { *count = made; return 0; }
int dump(long room, char *text) { made++; memset(text, 'x', room); return 0; }
int dump_bytes(long room, unsigned char *text) { return dump(room, (char *)text); }
int dump_wide(long room, wchar_t *text) { return dump(room, (char *)text); }
int predict(int count, double *values) { while (count--) values[count] = count + 0.5; return 0; }
int sum(int count, float *values, double *total) { while (count--) *total += values[count]; return 0; }
int sum_const(int count, const float values[], double *total) { return sum(count, (float *)values, total); }
int length_of(char *text, size_t *length) { *length = strlen(text); return 0; }
int poke(void *memory) { *(char *)memory = 'x'; return 0; }
int names(int count, char **names) { while (count--) strcpy(names[count], "ab"); return 0; }
int handles(int count, void **handles) { while (count--) handles[count] = &made; return 0; }
int add_up(options given, double *total) { return add_up_at(&given, total); }
int add_up_at(const options *given, double *total) {
    *total = given->first + given->second;
    for (int i = 0; i < 6; i++) *total += given->rest[i];
    return 0;
}
int defaults(int first, options *filled) { filled->first = first; return 0; }
batch batch_of(int *numbers, int count) { return (batch){numbers, count}; }
int wrap(void *data, int **handle) { *handle = data; return 0; }
int save(uint64_t *length, const char **data) { *length = 4, *data = model; return 0; }
int save_named(const char **data, int *length) { *length = 4, *data = model; return 0; }
const char *save_returned(size_t *size) { *size = 4; return model; }
int save_sized(size_t *size, const char **data) { return save(size, data); }
int save_apart(const char **data, int format, size_t *size) { return save(size, data); }
int key(const char **data, size_t *size) { return save(size, data); }
int rows(const char **text, int *count) { *text = "a table", *count = 3; return 0; }
int unclear(const char **text, size_t *rows) { return device(text, rows); }
int config(size_t *length, const char **json) { *length = 3, *json = "{}"; return 0; }
int attribute(const char **out, int *success) { *out = "value", *success = 1; return 0; }
int device(const char **label, uint64_t *memory) { *label = "T4", *memory = 1ull << 40; return 0; }
int tensor(const char **name, size_t *size) { return device(name, size); }
float half(float number) { return number / 2; }
bool is_odd(int number) { return number % 2; }
size_t size_of(size_t number) { return number; }
int64_t large(int64_t number) { return number; }
unsigned count_of(unsigned number) { return number; }
acme_count counted(int number) { return number; }
colour_code colour_of(int number) { return number; }
int status(int number) { return number; }
outcome outcome_of(int number) { return number; }
acme_error_code code_of(int number) { return number; }
"""
PROTOTYPES = "\n".join(line for line in HEADER.splitlines() if not line.startswith("#"))
START = """
import gc, numpy as np
from flavorman import OUT
acme = flavorman.load("acme", declarations=MORE)
ffi = acme.ffi
def call(*arguments):
    try:
        return acme.call(*arguments)
    except (TypeError, flavorman.EngineError) as error:
        return f"{type(error).__name__}: {error}"
def frozen(array):
    array.flags.writeable = False
    return array
"""


def engine_with(folder, api, more=None):
    """Returns a function that evaluates expressions in a new process, in which acme is loaded."""
    machine, shop = Machine(folder), Shop(folder / "shop")
    machine.set(FLAVORMAN_MANIFEST_PATH=shop.folder)
    shop.document["api"] = api
    shop.build(source=HEADER + SOURCE, more={"include/more.h": HEADER.encode(), "include/acme.h": ACME / "acme.h"})
    start = f"MORE = {more!r}\n{START}"
    return lambda *expressions: eval(machine.value(f"{start}show(repr([{', '.join(expressions)}]))"))


@pytest.fixture(scope="module", params=["declarations", "a header", "pasted"])
def values(request, tmp_path_factory):
    """Each way to declare a function must tell which of its pointers are const."""
    api = {"declarations": {"declarations": PROTOTYPES}, "a header": {"headers": ["include/more.h"]}, "pasted": {}}
    more = PROTOTYPES if request.param == "pasted" else None
    return engine_with(tmp_path_factory.mktemp("call"), api[request.param] | {"last_error": "acme_error"}, more)


def test_out_for_a_text_buffer_or_an_input_is_refused_before_the_engine_runs(values):
    buffers = [f"call('{function}', 1 << 20, OUT)" for function in ("dump", "dump_bytes", "dump_wide")]
    *refusals, for_an_input, calls_made = values(*buffers, "call('sum_const', 1, OUT, OUT)", "call('calls', OUT)")
    assert all(each.startswith("TypeError: argument 2") and "Pass a buffer" in each for each in refusals)
    assert "const input" in for_an_input and calls_made == 0


def test_an_overrun_is_an_error_and_damages_nothing(values):
    overruns = ["'predict', 2, OUT", "'predict', 1 << 20, OUT", "'handles', 3, OUT", "'predict', 1 << 20, []"]
    overruns += ["'predict', 3, [0.0, 0.0]", "'dump', 1 << 20, ''", "'dump', 1 << 20, bytearray()"]
    *errors, afterwards = values(*map("call({})".format, overruns), "gc.collect() * 0 + call('predict', 1, OUT)")
    assert all(each.startswith("TypeError: argument 2") and "room for all" in each for each in errors), errors
    assert afterwards == 0.5


def test_a_list_gets_the_values(values):
    assert values(
        "(call('predict', 2, numbers := [0, 0, 7]), numbers)",
        "(call('names', 2, texts := ['   ', b'   ', 'kept']), texts)",
        "(call('handles', 1, pointers := [None, None]), bool(pointers[0]), pointers[1])",
        "(call('defaults', 4, structs := [{}]), structs[0].first)",
    ) == [(None, [0.5, 1.5, 7]), (None, ["ab", b"ab", "kept"]), (None, True, None), (None, 4)]


def test_an_output_that_cannot_be_written_to_is_refused_and_left_as_it_was(values):
    given = {
        "'predict', 1": ["(0.0,)", "frozen(np.zeros(1))"],
        "'dump', 1": ["b'ab'", "'ab'"],
        "'poke'": ["b'a'", "memoryview(bytes(2))"],
        "'wrap'": ["b'ab'"],
        "'names', 1": ["('  ',)"],
        "'defaults', 1": ["{'first': 0}"],
    }
    calls = [
        f"(before := repr(list(it := {value})), call({start}, it{', OUT' * ('wrap' in start)}), repr(list(it)))"
        for start, its_values in given.items()
        for value in its_values
    ]
    for before, said, after in values(*calls):
        assert said.startswith("TypeError") and "cannot be written to" in said and before == after


def test_inputs_are_taken_whether_or_not_their_pointer_is_const(values):
    array = "frozen(np.array([1, 2], np.float32))"
    sums = [f"call('{function}', 2, {each}, OUT)" for function in ("sum", "sum_const") for each in ("[1, 2]", "(1, 2)")]
    sums += [f"call('sum_const', 2, {array}, OUT)", f"call('sum', 2, ffi.from_buffer('float[]', {array}), OUT)"]
    assert values(*sums, "call('length_of', 'é', OUT)", "call('length_of', b'abc', OUT)") == [3] * 6 + [2, 3]
    assert values("call('sum', 0, [], OUT)", "(call('sum', 1, tenth := [0.1], OUT), tenth)[1]") == [0, [0.1]]


def test_the_fields_that_are_not_given_are_zeros(values):
    """The first call leaves its fields on the stack."""
    dirty = "call('add_up', {'first': 1, 'second': 1, 'rest': [1] * 6}, OUT)"
    partial = ["call('add_up', {'first': 2}, OUT)", "call('add_up', [2], OUT)", "call('add_up_at', {'first': 2}, OUT)"]
    assert values(*(each for one in partial for each in (dirty, one))) == [8, 2] * 3
    assert values("call('add_up', {'frist': 2}, OUT)") == [
        "TypeError: argument 1 of add_up (options) has no field 'frist'"
    ]


def test_a_struct_from_out_is_its_own_copy(values):
    assert values("[each.first for each in [call('defaults', 1, OUT), call('defaults', 2, OUT)]]") == [[1, 2]]


def test_what_a_handle_points_at_lives_as_long_as_the_handle(values):
    batches = "[list(each.numbers[0:2]) for each in [call('batch_of', [n, n], 2) for n in range(3)]]"
    tensors = "[each[0] for each in [call('wrap', np.full(99, n, np.int32), OUT) for n in range(3)]]"
    assert values(batches, tensors) == [[[0, 0], [1, 1], [2, 2]], [0, 1, 2]]


def test_data_with_a_length_is_not_cut_at_a_nul(values):
    model = b"a\0b\xff"
    assert values(
        "call('save', OUT, OUT)",
        "call('save', ffi.new('uint64_t *'), OUT)",
        "call('save_named', OUT, OUT)",
        "call('save_returned', OUT)",
        "call('config', OUT, OUT)",
        "call('save_sized', OUT, OUT)[1]",
        "call('save_apart', OUT, 0, OUT)[0]",
        "call('key', OUT, OUT)[0]",
    ) == [(4, model), model, (model, 4), (model, 4), (3, "{}"), model, model, model]


def test_a_number_that_is_no_length_is_not_taken_for_one(values):
    calls = [f"call('{function}', OUT, OUT)" for function in ("attribute", "device", "tensor", "rows", "unclear")]
    *clear, unclear = values(*calls)
    assert clear == [("value", 1), ("T4", 1 << 40), ("T4", 1 << 40), ("a table", 3)]
    assert unclear.startswith("TypeError") and "may or may not be its length" in unclear


def test_a_value_is_not_taken_for_a_status(values):
    functions = ["is_odd", "size_of", "large", "count_of", "counted", "colour_of"]
    assert values("call('half', 0)", "call('half', 1)") == [0, 0.5]
    assert values(*(f"[call('{each}', 0), call('{each}', 1)]" for each in functions)) == [[0, 1]] * len(functions)


def test_a_status_is_still_checked(values):
    for good, bad in values(
        *(f"[call('{each}', 0), call('{each}', 1)]" for each in ("status", "outcome_of", "code_of"))
    ):
        assert good is None and bad.startswith("EngineError")


def test_an_engine_with_no_statuses_returns_its_ints(tmp_path):
    values = engine_with(tmp_path, {"declarations": PROTOTYPES})
    assert values("call('status', 0)", "call('status', 3)", "call('predict', 1, OUT)") == [0, 3, (0, 0.5)]


def test_calls_at_the_same_time_do_not_share_an_output(values):
    pool = "__import__('concurrent.futures').futures.ThreadPoolExecutor(8)"
    lengths = f"list({pool}.map(lambda n: call('length_of', 'x' * (n % 999), OUT), range(20000)))"
    assert values(f"{lengths} == [n % 999 for n in range(20000)]") == [True]


@pytest.mark.real
def test_xgboost_reloads_the_model_that_it_saved_to_a_buffer(machine):
    assert machine.value("""
        from flavorman import OUT
        xgb = flavorman.load("xgboost")
        data = xgb.call("XGDMatrixCreateFromMat", [0, 1] * 4, 8, 1, -1, OUT)
        xgb.call("XGDMatrixSetFloatInfo", data, "label", [0, 1] * 4, 8)
        trained, reloaded = xgb.call("XGBoosterCreate", [data], 1, OUT), xgb.call("XGBoosterCreate", [], 0, OUT)
        xgb.call("XGBoosterUpdateOneIter", trained, 0, data)
        length, model = xgb.call("XGBoosterSaveModelToBuffer", trained, '{"format": "ubj"}', OUT, OUT)
        xgb.call("XGBoosterLoadModelFromBuffer", reloaded, model, len(model))
        size, text = xgb.call("XGBoosterSaveModelToBuffer", trained, '{"format": "json"}', OUT, OUT)
        xgb.call("XGBoosterLoadModelFromBuffer", reloaded, text, size)
        config = xgb.call("XGBoosterSaveJsonConfig", reloaded, OUT, OUT)[1]
        ranks = [xgb.call("XGCommunicatorGetRank"), xgb.call("XGCommunicatorGetWorldSize")]
        show([len(model) == length, xgb.call("XGBoosterBoostedRounds", reloaded, OUT), config[:2], ranks])
    """) == [True, 1, '{"', [0, 1]]


@pytest.mark.real
def test_onnxruntime_makes_tensors_of_read_only_arrays_themselves(machine):
    assert machine.value("""
        import numpy as np
        from flavorman import OUT
        ort = flavorman.load("onnxruntime")
        memory = ort.call("CreateCpuMemoryInfo", 0, 0, OUT)
        arrays = [np.frombuffer(bytes([n] * 4), np.uint8) for n in (1, 2)]
        tensors = [ort.ffi.new("OrtValue **") for _ in arrays]
        for array, tensor in zip(arrays, tensors):
            ort.call("CreateTensorWithDataAsOrtValue", memory, array, 4, [4], 1, 2, tensor)
        show([ort.ffi.cast("uint8_t *", ort.call("GetTensorMutableData", each[0], OUT))[0] for each in tensors])
    """) == [1, 2]


@pytest.mark.real
def test_lightgbm_predicts_into_a_list_and_refuses_out_for_its_model(machine):
    predictions, refusal, model = machine.value("""
        from array import array
        from flavorman import OUT
        gbm, rows = flavorman.load("lightgbm"), array("f", [0, 1] * 4)
        settings = "verbosity=-1 learning_rate=1 min_data_in_leaf=1 min_data_in_bin=1"
        data = gbm.call("LGBM_DatasetCreateFromMat", rows, 0, 8, 1, 1, settings, None, OUT)
        gbm.call("LGBM_DatasetSetField", data, "label", rows, 8, 0)
        booster = gbm.call("LGBM_BoosterCreate", data, settings, OUT)
        gbm.call("LGBM_BoosterUpdateOneIter", booster, OUT)
        gbm.call("LGBM_BoosterPredictForMat", booster, rows, 0, 2, 1, 1, 0, 0, -1, "", OUT, predictions := [9, 9])
        gbm.call("LGBM_BoosterSaveModelToString", booster, 0, -1, 0, 1 << 16, OUT, model := bytearray(1 << 16))
        try:
            gbm.call("LGBM_BoosterSaveModelToString", booster, 0, -1, 0, 1 << 16, OUT, OUT)
        except TypeError as error:
            show([predictions, str(error), model[:4].decode()])
    """)
    assert (predictions, model) == (pytest.approx([0, 1], abs=1e-3), "tree") and "Pass a buffer" in refusal

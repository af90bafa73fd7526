"""Types for mxnet 1.9.1, written by `flavorman stubs`. Write it again when you change the engine's version."""

# fmt: off
# ruff: noqa
from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Literal, Protocol, cast

import flavorman


class Lib(Protocol):
    def MXAggregateProfileStatsPrint(self, arg1: Any, arg2: int, /) -> int: "int MXAggregateProfileStatsPrint(char * *, int)"
    def MXAggregateProfileStatsPrintEx(self, arg1: Any, arg2: int, arg3: int, arg4: int, arg5: int, /) -> int: "int MXAggregateProfileStatsPrintEx(char * *, int, int, int, int)"
    def MXAutogradBackward(self, arg1: int, arg2: Any, arg3: Any, arg4: int, /) -> int: "int MXAutogradBackward(uint32_t, void * *, void * *, int)"
    def MXAutogradBackwardEx(self, arg1: int, arg2: Any, arg3: Any, arg4: int, arg5: Any, arg6: int, arg7: int, arg8: int, arg9: Any, arg10: Any, /) -> int: "int MXAutogradBackwardEx(uint32_t, void * *, void * *, uint32_t, void * *, int, int, int, void * * *, int * *)"
    def MXAutogradComputeGradient(self, arg1: int, arg2: Any, /) -> int: "int MXAutogradComputeGradient(uint32_t, void * *)"
    def MXAutogradGetSymbol(self, arg1: Any, arg2: Any, /) -> int: "int MXAutogradGetSymbol(void *, void * *)"
    def MXAutogradIsRecording(self, arg1: Any, /) -> int: "int MXAutogradIsRecording(_Bool *)"
    def MXAutogradIsTraining(self, arg1: Any, /) -> int: "int MXAutogradIsTraining(_Bool *)"
    def MXAutogradMarkVariables(self, arg1: int, arg2: Any, arg3: Any, arg4: Any, /) -> int: "int MXAutogradMarkVariables(uint32_t, void * *, uint32_t *, void * *)"
    def MXAutogradSetIsRecording(self, arg1: int, arg2: Any, /) -> int: "int MXAutogradSetIsRecording(int, int *)"
    def MXAutogradSetIsTraining(self, arg1: int, arg2: Any, /) -> int: "int MXAutogradSetIsTraining(int, int *)"
    def MXCachedOpRegisterOpHook(self, arg1: Any, arg2: Any, arg3: int, /) -> int: "int MXCachedOpRegisterOpHook(void *, void(*)(char *, char *, void *), _Bool)"
    def MXCreateCachedOp(self, arg1: Any, arg2: Any, /) -> int: "int MXCreateCachedOp(void *, void * *)"
    def MXCreateCachedOpEX(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: int, /) -> int: "int MXCreateCachedOpEX(void *, int, char * *, char * *, void * *, _Bool)"
    def MXCreateCachedOpEx(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, /) -> int: "int MXCreateCachedOpEx(void *, int, char * *, char * *, void * *)"
    def MXCustomFunctionRecord(self, arg1: int, arg2: Any, arg3: int, arg4: Any, arg5: Any, /) -> int: "int MXCustomFunctionRecord(int, void * *, int, void * *, struct MXCallbackList *)"
    def MXCustomOpRegister(self, arg1: Any, arg2: Any, /) -> int: "int MXCustomOpRegister(char *, int(*)(char *, int, char * *, char * *, struct MXCallbackList *))"
    def MXDataIterBeforeFirst(self, arg1: Any, /) -> int: "int MXDataIterBeforeFirst(void *)"
    def MXDataIterCreateIter(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, /) -> int: "int MXDataIterCreateIter(void *, uint32_t, char * *, char * *, void * *)"
    def MXDataIterFree(self, arg1: Any, /) -> int: "int MXDataIterFree(void *)"
    def MXDataIterGetData(self, arg1: Any, arg2: Any, /) -> int: "int MXDataIterGetData(void *, void * *)"
    def MXDataIterGetIndex(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXDataIterGetIndex(void *, uint64_t * *, uint64_t *)"
    def MXDataIterGetIterInfo(self, arg1: Any, arg2: Any, arg3: Any, arg4: Any, arg5: Any, arg6: Any, arg7: Any, /) -> int: "int MXDataIterGetIterInfo(void *, char * *, char * *, uint32_t *, char * * *, char * * *, char * * *)"
    def MXDataIterGetLabel(self, arg1: Any, arg2: Any, /) -> int: "int MXDataIterGetLabel(void *, void * *)"
    def MXDataIterGetPadNum(self, arg1: Any, arg2: Any, /) -> int: "int MXDataIterGetPadNum(void *, int *)"
    def MXDataIterNext(self, arg1: Any, arg2: Any, /) -> int: "int MXDataIterNext(void *, int *)"
    def MXDumpProcessProfile(self, arg1: int, arg2: int, arg3: Any, /) -> int: "int MXDumpProcessProfile(int, int, void *)"
    def MXDumpProfile(self, arg1: int, /) -> int: "int MXDumpProfile(int)"
    def MXEnginePushAsync(self, arg1: Any, arg2: Any, arg3: Any, arg4: Any, arg5: Any, arg6: int, arg7: Any, arg8: int, arg9: Any, arg10: int, arg11: Any, arg12: int, /) -> int: "int MXEnginePushAsync(void(*)(void *, void *, void *), void *, void(*)(void *), void *, void *, int, void *, int, void *, int, char *, _Bool)"
    def MXEnginePushAsyncND(self, arg1: Any, arg2: Any, arg3: Any, arg4: Any, arg5: Any, arg6: int, arg7: Any, arg8: int, arg9: Any, arg10: int, arg11: Any, arg12: int, /) -> int: "int MXEnginePushAsyncND(void(*)(void *, void *, void *), void *, void(*)(void *), void *, void * *, int, void * *, int, void *, int, char *, _Bool)"
    def MXEnginePushSync(self, arg1: Any, arg2: Any, arg3: Any, arg4: Any, arg5: Any, arg6: int, arg7: Any, arg8: int, arg9: Any, arg10: int, arg11: Any, /) -> int: "int MXEnginePushSync(void(*)(void *, void *), void *, void(*)(void *), void *, void *, int, void *, int, void *, int, char *)"
    def MXEnginePushSyncND(self, arg1: Any, arg2: Any, arg3: Any, arg4: Any, arg5: Any, arg6: int, arg7: Any, arg8: int, arg9: Any, arg10: int, arg11: Any, /) -> int: "int MXEnginePushSyncND(void(*)(void *, void *), void *, void(*)(void *), void *, void * *, int, void * *, int, void *, int, char *)"
    def MXEngineSetBulkSize(self, arg1: int, arg2: Any, /) -> int: "int MXEngineSetBulkSize(int, int *)"
    def MXExecutorBackward(self, arg1: Any, arg2: int, arg3: Any, /) -> int: "int MXExecutorBackward(void *, uint32_t, void * *)"
    def MXExecutorBackwardEx(self, arg1: Any, arg2: int, arg3: Any, arg4: int, /) -> int: "int MXExecutorBackwardEx(void *, uint32_t, void * *, int)"
    def MXExecutorBind(self, arg1: Any, arg2: int, arg3: int, arg4: int, arg5: Any, arg6: Any, arg7: Any, arg8: int, arg9: Any, arg10: Any, /) -> int: "int MXExecutorBind(void *, int, int, uint32_t, void * *, void * *, uint32_t *, uint32_t, void * *, void * *)"
    def MXExecutorBindEX(self, arg1: Any, arg2: int, arg3: int, arg4: int, arg5: Any, arg6: Any, arg7: Any, arg8: int, arg9: Any, arg10: Any, arg11: Any, arg12: int, arg13: Any, arg14: Any, arg15: Any, /) -> int: "int MXExecutorBindEX(void *, int, int, uint32_t, char * *, int *, int *, uint32_t, void * *, void * *, uint32_t *, uint32_t, void * *, void *, void * *)"
    def MXExecutorBindX(self, arg1: Any, arg2: int, arg3: int, arg4: int, arg5: Any, arg6: Any, arg7: Any, arg8: int, arg9: Any, arg10: Any, arg11: Any, arg12: int, arg13: Any, arg14: Any, /) -> int: "int MXExecutorBindX(void *, int, int, uint32_t, char * *, int *, int *, uint32_t, void * *, void * *, uint32_t *, uint32_t, void * *, void * *)"
    def MXExecutorForward(self, arg1: Any, arg2: int, /) -> int: "int MXExecutorForward(void *, int)"
    def MXExecutorFree(self, arg1: Any, /) -> int: "int MXExecutorFree(void *)"
    def MXExecutorGetOptimizedSymbol(self, arg1: Any, arg2: Any, /) -> int: "int MXExecutorGetOptimizedSymbol(void *, void * *)"
    def MXExecutorOutputs(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXExecutorOutputs(void *, uint32_t *, void * * *)"
    def MXExecutorPrint(self, arg1: Any, arg2: Any, /) -> int: "int MXExecutorPrint(void *, char * *)"
    def MXExecutorReshape(self, arg1: int, arg2: int, arg3: int, arg4: int, arg5: int, arg6: Any, arg7: Any, arg8: Any, arg9: int, arg10: Any, arg11: Any, arg12: Any, arg13: Any, arg14: Any, arg15: Any, arg16: Any, arg17: Any, arg18: Any, arg19: Any, /) -> int: "int MXExecutorReshape(int, int, int, int, uint32_t, char * *, int *, int *, uint32_t, char * *, uint32_t *, uint32_t *, uint32_t *, void * * *, void * * *, uint32_t *, void * * *, void *, void * *)"
    def MXExecutorReshapeEx(self, arg1: int, arg2: int, arg3: int, arg4: int, arg5: int, arg6: Any, arg7: Any, arg8: Any, arg9: int, arg10: Any, arg11: Any, arg12: Any, arg13: Any, arg14: Any, arg15: Any, arg16: Any, arg17: Any, arg18: Any, arg19: Any, /) -> int: "int MXExecutorReshapeEx(int, int, int, int, uint32_t, char * *, int *, int *, uint32_t, char * *, int *, uint32_t *, uint32_t *, void * * *, void * * *, uint32_t *, void * * *, void *, void * *)"
    def MXExecutorSetMonitorCallback(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXExecutorSetMonitorCallback(void *, void(*)(char *, void *, void *), void *)"
    def MXExecutorSetMonitorCallbackEX(self, arg1: Any, arg2: Any, arg3: Any, arg4: int, /) -> int: "int MXExecutorSetMonitorCallbackEX(void *, void(*)(char *, void *, void *), void *, _Bool)"
    def MXExecutorSimpleBind(self, arg1: Any, arg2: int, arg3: int, arg4: int, arg5: Any, arg6: Any, arg7: Any, arg8: int, arg9: Any, arg10: Any, arg11: int, arg12: Any, arg13: Any, arg14: Any, arg15: int, arg16: Any, arg17: Any, arg18: int, arg19: Any, arg20: Any, arg21: int, arg22: Any, arg23: Any, arg24: Any, arg25: Any, arg26: Any, arg27: Any, arg28: Any, arg29: Any, arg30: Any, arg31: Any, arg32: Any, arg33: Any, arg34: Any, /) -> int: "int MXExecutorSimpleBind(void *, int, int, uint32_t, char * *, int *, int *, uint32_t, char * *, char * *, uint32_t, char * *, uint32_t *, uint32_t *, uint32_t, char * *, int *, uint32_t, char * *, int *, uint32_t, char * *, int *, char * *, void * *, char * * *, void * * *, uint32_t *, void * * *, void * * *, uint32_t *, void * * *, void *, void * *)"
    def MXExecutorSimpleBindEx(self, arg1: Any, arg2: int, arg3: int, arg4: int, arg5: Any, arg6: Any, arg7: Any, arg8: int, arg9: Any, arg10: Any, arg11: int, arg12: Any, arg13: Any, arg14: Any, arg15: int, arg16: Any, arg17: Any, arg18: int, arg19: Any, arg20: Any, arg21: int, arg22: Any, arg23: Any, arg24: Any, arg25: Any, arg26: Any, arg27: Any, arg28: Any, arg29: Any, arg30: Any, arg31: Any, arg32: Any, arg33: Any, arg34: Any, /) -> int: "int MXExecutorSimpleBindEx(void *, int, int, uint32_t, char * *, int *, int *, uint32_t, char * *, char * *, uint32_t, char * *, int *, uint32_t *, uint32_t, char * *, int *, uint32_t, char * *, int *, uint32_t, char * *, int *, char * *, void * *, char * * *, void * * *, uint32_t *, void * * *, void * * *, uint32_t *, void * * *, void *, void * *)"
    def MXExecutorSimpleBindEx64(self, arg1: Any, arg2: int, arg3: int, arg4: int, arg5: Any, arg6: Any, arg7: Any, arg8: int, arg9: Any, arg10: Any, arg11: int, arg12: Any, arg13: Any, arg14: Any, arg15: int, arg16: Any, arg17: Any, arg18: int, arg19: Any, arg20: Any, arg21: int, arg22: Any, arg23: Any, arg24: Any, arg25: Any, arg26: Any, arg27: Any, arg28: Any, arg29: Any, arg30: Any, arg31: Any, arg32: Any, arg33: Any, arg34: Any, /) -> int: "int MXExecutorSimpleBindEx64(void *, int, int, uint32_t, char * *, int *, int *, uint32_t, char * *, char * *, uint32_t, char * *, int64_t *, uint32_t *, uint32_t, char * *, int *, uint32_t, char * *, int *, uint32_t, char * *, int *, char * *, void * *, char * * *, void * * *, uint32_t *, void * * *, void * * *, uint32_t *, void * * *, void *, void * *)"
    def MXFreeCachedOp(self, arg1: Any, /) -> int: "int MXFreeCachedOp(void *)"
    def MXFuncDescribe(self, arg1: Any, arg2: Any, arg3: Any, arg4: Any, arg5: Any, /) -> int: "int MXFuncDescribe(void *, uint32_t *, uint32_t *, uint32_t *, int *)"
    def MXFuncGetInfo(self, arg1: Any, arg2: Any, arg3: Any, arg4: Any, arg5: Any, arg6: Any, arg7: Any, arg8: Any, /) -> int: "int MXFuncGetInfo(void *, char * *, char * *, uint32_t *, char * * *, char * * *, char * * *, char * *)"
    def MXFuncInvoke(self, arg1: Any, arg2: Any, arg3: Any, arg4: Any, /) -> int: "int MXFuncInvoke(void *, void * *, float *, void * *)"
    def MXFuncInvokeEx(self, arg1: Any, arg2: Any, arg3: Any, arg4: Any, arg5: int, arg6: Any, arg7: Any, /) -> int: "int MXFuncInvokeEx(void *, void * *, float *, void * *, int, char * *, char * *)"
    def MXGenAtomicSymbolFromSymbol(self, arg1: Any, arg2: Any, /) -> int: "int MXGenAtomicSymbolFromSymbol(void *, void * *)"
    def MXGenBackendSubgraph(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXGenBackendSubgraph(void *, char *, void * *)"
    def MXGetFunction(self, arg1: Any, arg2: Any, /) -> int: "int MXGetFunction(char *, void * *)"
    def MXGetGPUCount(self, arg1: Any, /) -> int: "int MXGetGPUCount(int *)"
    def MXGetGPUMemoryInformation(self, arg1: int, arg2: Any, arg3: Any, /) -> int: "int MXGetGPUMemoryInformation(int, int *, int *)"
    def MXGetGPUMemoryInformation64(self, arg1: int, arg2: Any, arg3: Any, /) -> int: "int MXGetGPUMemoryInformation64(int, uint64_t *, uint64_t *)"
    def MXGetLastError(self, /) -> Any: "char * MXGetLastError()"
    def MXGetVersion(self, arg1: Any, /) -> int: "int MXGetVersion(int *)"
    def MXImperativeInvoke(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: int, arg7: Any, arg8: Any, /) -> int: "int MXImperativeInvoke(void *, int, void * *, int *, void * * *, int, char * *, char * *)"
    def MXImperativeInvokeEx(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: int, arg7: Any, arg8: Any, arg9: Any, /) -> int: "int MXImperativeInvokeEx(void *, int, void * *, int *, void * * *, int, char * *, char * *, int * *)"
    def MXInitPSEnv(self, arg1: int, arg2: Any, arg3: Any, /) -> int: "int MXInitPSEnv(uint32_t, char * *, char * *)"
    def MXInvokeCachedOp(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, /) -> int: "int MXInvokeCachedOp(void *, int, void * *, int *, void * * *)"
    def MXInvokeCachedOpEx(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: Any, /) -> int: "int MXInvokeCachedOpEx(void *, int, void * *, int *, void * * *, int * *)"
    def MXIsNumpyShape(self, arg1: Any, /) -> int: "int MXIsNumpyShape(int *)"
    def MXKVStoreBarrier(self, arg1: Any, /) -> int: "int MXKVStoreBarrier(void *)"
    def MXKVStoreBroadcast(self, arg1: Any, arg2: int, arg3: Any, arg4: int, arg5: Any, arg6: Any, arg7: Any, arg8: int, /) -> int: "int MXKVStoreBroadcast(void *, uint32_t, int *, uint32_t, int *, void * *, void * *, int)"
    def MXKVStoreBroadcastEx(self, arg1: Any, arg2: int, arg3: Any, arg4: int, arg5: Any, arg6: Any, arg7: Any, arg8: int, /) -> int: "int MXKVStoreBroadcastEx(void *, uint32_t, char * *, uint32_t, char * *, void * *, void * *, int)"
    def MXKVStoreCreate(self, arg1: Any, arg2: Any, /) -> int: "int MXKVStoreCreate(char *, void * *)"
    def MXKVStoreFree(self, arg1: Any, /) -> int: "int MXKVStoreFree(void *)"
    def MXKVStoreGetGroupSize(self, arg1: Any, arg2: Any, /) -> int: "int MXKVStoreGetGroupSize(void *, int *)"
    def MXKVStoreGetNumDeadNode(self, arg1: Any, arg2: int, arg3: Any, arg4: int, /) -> int: "int MXKVStoreGetNumDeadNode(void *, int, int *, int)"
    def MXKVStoreGetRank(self, arg1: Any, arg2: Any, /) -> int: "int MXKVStoreGetRank(void *, int *)"
    def MXKVStoreGetType(self, arg1: Any, arg2: Any, /) -> int: "int MXKVStoreGetType(void *, char * *)"
    def MXKVStoreInit(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, /) -> int: "int MXKVStoreInit(void *, uint32_t, int *, void * *)"
    def MXKVStoreInitEx(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, /) -> int: "int MXKVStoreInitEx(void *, uint32_t, char * *, void * *)"
    def MXKVStoreIsSchedulerNode(self, arg1: Any, /) -> int: "int MXKVStoreIsSchedulerNode(int *)"
    def MXKVStoreIsServerNode(self, arg1: Any, /) -> int: "int MXKVStoreIsServerNode(int *)"
    def MXKVStoreIsWorkerNode(self, arg1: Any, /) -> int: "int MXKVStoreIsWorkerNode(int *)"
    def MXKVStorePull(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: int, /) -> int: "int MXKVStorePull(void *, uint32_t, int *, void * *, int)"
    def MXKVStorePullEx(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: int, /) -> int: "int MXKVStorePullEx(void *, uint32_t, char * *, void * *, int)"
    def MXKVStorePullRowSparse(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: int, /) -> int: "int MXKVStorePullRowSparse(void *, uint32_t, int *, void * *, void * *, int)"
    def MXKVStorePullRowSparseEx(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: int, /) -> int: "int MXKVStorePullRowSparseEx(void *, uint32_t, char * *, void * *, void * *, int)"
    def MXKVStorePullWithSparse(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: int, arg6: int, /) -> int: "int MXKVStorePullWithSparse(void *, uint32_t, int *, void * *, int, _Bool)"
    def MXKVStorePullWithSparseEx(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: int, arg6: int, /) -> int: "int MXKVStorePullWithSparseEx(void *, uint32_t, char * *, void * *, int, _Bool)"
    def MXKVStorePush(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: int, /) -> int: "int MXKVStorePush(void *, uint32_t, int *, void * *, int)"
    def MXKVStorePushEx(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: int, /) -> int: "int MXKVStorePushEx(void *, uint32_t, char * *, void * *, int)"
    def MXKVStorePushPull(self, arg1: Any, arg2: int, arg3: Any, arg4: int, arg5: Any, arg6: Any, arg7: Any, arg8: int, /) -> int: "int MXKVStorePushPull(void *, uint32_t, int *, uint32_t, int *, void * *, void * *, int)"
    def MXKVStorePushPullEx(self, arg1: Any, arg2: int, arg3: Any, arg4: int, arg5: Any, arg6: Any, arg7: Any, arg8: int, /) -> int: "int MXKVStorePushPullEx(void *, uint32_t, char * *, uint32_t, char * *, void * *, void * *, int)"
    def MXKVStoreRunServer(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXKVStoreRunServer(void *, void(*)(int, char *, void *), void *)"
    def MXKVStoreSendCommmandToServers(self, arg1: Any, arg2: int, arg3: Any, /) -> int: "int MXKVStoreSendCommmandToServers(void *, int, char *)"
    def MXKVStoreSetBarrierBeforeExit(self, arg1: Any, arg2: int, /) -> int: "int MXKVStoreSetBarrierBeforeExit(void *, int)"
    def MXKVStoreSetGradientCompression(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, /) -> int: "int MXKVStoreSetGradientCompression(void *, uint32_t, char * *, char * *)"
    def MXKVStoreSetUpdater(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXKVStoreSetUpdater(void *, void(*)(int, void *, void *, void *), void *)"
    def MXKVStoreSetUpdaterEx(self, arg1: Any, arg2: Any, arg3: Any, arg4: Any, /) -> int: "int MXKVStoreSetUpdaterEx(void *, void(*)(int, void *, void *, void *), void(*)(char *, void *, void *, void *), void *)"
    def MXLibInfoFeatures(self, arg1: Any, arg2: Any, /) -> int: "int MXLibInfoFeatures(struct LibFeature * *, size_t *)"
    def MXListAllOpNames(self, arg1: Any, arg2: Any, /) -> int: "int MXListAllOpNames(uint32_t *, char * * *)"
    def MXListDataIters(self, arg1: Any, arg2: Any, /) -> int: "int MXListDataIters(uint32_t *, void * * *)"
    def MXListFunctions(self, arg1: Any, arg2: Any, /) -> int: "int MXListFunctions(uint32_t *, void * * *)"
    def MXLoadLib(self, arg1: Any, arg2: int, /) -> int: "int MXLoadLib(char *, unsigned int)"
    def MXNDArrayAt(self, arg1: Any, arg2: int, arg3: Any, /) -> int: "int MXNDArrayAt(void *, uint32_t, void * *)"
    def MXNDArrayAt64(self, arg1: Any, arg2: int, arg3: Any, /) -> int: "int MXNDArrayAt64(void *, int64_t, void * *)"
    def MXNDArrayCallDLPackDeleter(self, arg1: Any, /) -> int: "int MXNDArrayCallDLPackDeleter(void *)"
    def MXNDArrayCreate(self, arg1: Any, arg2: int, arg3: int, arg4: int, arg5: int, arg6: Any, /) -> int: "int MXNDArrayCreate(uint32_t *, uint32_t, int, int, int, void * *)"
    def MXNDArrayCreateEx(self, arg1: Any, arg2: int, arg3: int, arg4: int, arg5: int, arg6: int, arg7: Any, /) -> int: "int MXNDArrayCreateEx(uint32_t *, uint32_t, int, int, int, int, void * *)"
    def MXNDArrayCreateEx64(self, arg1: Any, arg2: int, arg3: int, arg4: int, arg5: int, arg6: int, arg7: Any, /) -> int: "int MXNDArrayCreateEx64(int64_t *, int, int, int, int, int, void * *)"
    def MXNDArrayCreateFromSharedMem(self, arg1: int, arg2: int, arg3: Any, arg4: int, arg5: int, arg6: Any, /) -> int: "int MXNDArrayCreateFromSharedMem(int, int, uint32_t *, uint32_t, int, void * *)"
    def MXNDArrayCreateFromSharedMemEx(self, arg1: int, arg2: int, arg3: Any, arg4: int, arg5: int, arg6: Any, /) -> int: "int MXNDArrayCreateFromSharedMemEx(int, int, int *, int, int, void * *)"
    def MXNDArrayCreateNone(self, arg1: Any, /) -> int: "int MXNDArrayCreateNone(void * *)"
    def MXNDArrayCreateSparseEx(self, arg1: int, arg2: Any, arg3: int, arg4: int, arg5: int, arg6: int, arg7: int, arg8: int, arg9: Any, arg10: Any, arg11: Any, arg12: Any, /) -> int: "int MXNDArrayCreateSparseEx(int, uint32_t *, uint32_t, int, int, int, int, uint32_t, int *, uint32_t *, uint32_t *, void * *)"
    def MXNDArrayCreateSparseEx64(self, arg1: int, arg2: Any, arg3: int, arg4: int, arg5: int, arg6: int, arg7: int, arg8: int, arg9: Any, arg10: Any, arg11: Any, arg12: Any, /) -> int: "int MXNDArrayCreateSparseEx64(int, int64_t *, int, int, int, int, int, uint32_t, int *, int *, int64_t *, void * *)"
    def MXNDArrayDetach(self, arg1: Any, arg2: Any, /) -> int: "int MXNDArrayDetach(void *, void * *)"
    def MXNDArrayFree(self, arg1: Any, /) -> int: "int MXNDArrayFree(void *)"
    def MXNDArrayFromDLPack(self, arg1: Any, arg2: Any, /) -> int: "int MXNDArrayFromDLPack(void *, void * *)"
    def MXNDArrayFromDLPackEx(self, arg1: Any, arg2: int, arg3: Any, /) -> int: "int MXNDArrayFromDLPackEx(void *, _Bool, void * *)"
    def MXNDArrayGetAuxNDArray(self, arg1: Any, arg2: int, arg3: Any, /) -> int: "int MXNDArrayGetAuxNDArray(void *, uint32_t, void * *)"
    def MXNDArrayGetAuxType(self, arg1: Any, arg2: int, arg3: Any, /) -> int: "int MXNDArrayGetAuxType(void *, uint32_t, int *)"
    def MXNDArrayGetContext(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXNDArrayGetContext(void *, int *, int *)"
    def MXNDArrayGetDType(self, arg1: Any, arg2: Any, /) -> int: "int MXNDArrayGetDType(void *, int *)"
    def MXNDArrayGetData(self, arg1: Any, arg2: Any, /) -> int: "int MXNDArrayGetData(void *, void * *)"
    def MXNDArrayGetDataNDArray(self, arg1: Any, arg2: Any, /) -> int: "int MXNDArrayGetDataNDArray(void *, void * *)"
    def MXNDArrayGetGrad(self, arg1: Any, arg2: Any, /) -> int: "int MXNDArrayGetGrad(void *, void * *)"
    def MXNDArrayGetGradState(self, arg1: Any, arg2: Any, /) -> int: "int MXNDArrayGetGradState(void *, int *)"
    def MXNDArrayGetShape(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXNDArrayGetShape(void *, uint32_t *, uint32_t * *)"
    def MXNDArrayGetShapeEx(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXNDArrayGetShapeEx(void *, int *, int * *)"
    def MXNDArrayGetShapeEx64(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXNDArrayGetShapeEx64(void *, int *, int64_t * *)"
    def MXNDArrayGetSharedMemHandle(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXNDArrayGetSharedMemHandle(void *, int *, int *)"
    def MXNDArrayGetStorageType(self, arg1: Any, arg2: Any, /) -> int: "int MXNDArrayGetStorageType(void *, int *)"
    def MXNDArrayLoad(self, arg1: Any, arg2: Any, arg3: Any, arg4: Any, arg5: Any, /) -> int: "int MXNDArrayLoad(char *, uint32_t *, void * * *, uint32_t *, char * * *)"
    def MXNDArrayLoadFromBuffer(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: Any, /) -> int: "int MXNDArrayLoadFromBuffer(void *, size_t, uint32_t *, void * * *, uint32_t *, char * * *)"
    def MXNDArrayLoadFromRawBytes(self, arg1: Any, arg2: int, arg3: Any, /) -> int: "int MXNDArrayLoadFromRawBytes(void *, size_t, void * *)"
    def MXNDArrayReshape(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, /) -> int: "int MXNDArrayReshape(void *, int, int *, void * *)"
    def MXNDArrayReshape64(self, arg1: Any, arg2: int, arg3: Any, arg4: int, arg5: Any, /) -> int: "int MXNDArrayReshape64(void *, int, int64_t *, _Bool, void * *)"
    def MXNDArraySave(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, /) -> int: "int MXNDArraySave(char *, uint32_t, void * *, char * *)"
    def MXNDArraySaveRawBytes(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXNDArraySaveRawBytes(void *, size_t *, char * *)"
    def MXNDArraySetGradState(self, arg1: Any, arg2: int, /) -> int: "int MXNDArraySetGradState(void *, int)"
    def MXNDArraySlice(self, arg1: Any, arg2: int, arg3: int, arg4: Any, /) -> int: "int MXNDArraySlice(void *, uint32_t, uint32_t, void * *)"
    def MXNDArraySlice64(self, arg1: Any, arg2: int, arg3: int, arg4: Any, /) -> int: "int MXNDArraySlice64(void *, int64_t, int64_t, void * *)"
    def MXNDArraySyncCheckFormat(self, arg1: Any, arg2: int, /) -> int: "int MXNDArraySyncCheckFormat(void *, _Bool)"
    def MXNDArraySyncCopyFromCPU(self, arg1: Any, arg2: Any, arg3: int, /) -> int: "int MXNDArraySyncCopyFromCPU(void *, void *, size_t)"
    def MXNDArraySyncCopyFromNDArray(self, arg1: Any, arg2: Any, arg3: int, /) -> int: "int MXNDArraySyncCopyFromNDArray(void *, void *, int)"
    def MXNDArraySyncCopyToCPU(self, arg1: Any, arg2: Any, arg3: int, /) -> int: "int MXNDArraySyncCopyToCPU(void *, void *, size_t)"
    def MXNDArrayToDLPack(self, arg1: Any, arg2: Any, /) -> int: "int MXNDArrayToDLPack(void *, void * *)"
    def MXNDArrayWaitAll(self, /) -> int: "int MXNDArrayWaitAll()"
    def MXNDArrayWaitToRead(self, arg1: Any, /) -> int: "int MXNDArrayWaitToRead(void *)"
    def MXNDArrayWaitToWrite(self, arg1: Any, /) -> int: "int MXNDArrayWaitToWrite(void *)"
    def MXNDListCreate(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, /) -> int: "int MXNDListCreate(char *, int, void * *, uint32_t *)"
    def MXNDListFree(self, arg1: Any, /) -> int: "int MXNDListFree(void *)"
    def MXNDListGet(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: Any, /) -> int: "int MXNDListGet(void *, uint32_t, char * *, float * *, uint32_t * *, uint32_t *)"
    def MXNotifyShutdown(self, /) -> int: "int MXNotifyShutdown()"
    def MXOptimizeForBackend(self, arg1: Any, arg2: Any, arg3: int, arg4: Any, arg5: int, arg6: Any, arg7: int, arg8: Any, arg9: int, arg10: Any, arg11: Any, arg12: int, arg13: Any, arg14: Any, arg15: Any, arg16: int, arg17: Any, arg18: Any, arg19: int, arg20: Any, arg21: Any, arg22: int, arg23: Any, arg24: Any, arg25: Any, arg26: Any, arg27: Any, arg28: Any, /) -> int: "int MXOptimizeForBackend(void *, char *, int, void * *, uint32_t, void * *, uint32_t, void * *, uint32_t, char * *, char * *, uint32_t, char * *, int64_t *, uint32_t *, uint32_t, char * *, int *, uint32_t, char * *, int *, _Bool, int *, void * * *, char * * *, int *, void * * *, char * * *)"
    def MXPredCreate(self, arg1: Any, arg2: Any, arg3: int, arg4: int, arg5: int, arg6: int, arg7: Any, arg8: Any, arg9: Any, arg10: Any, /) -> int: "int MXPredCreate(char *, void *, int, int, int, uint32_t, char * *, uint32_t *, uint32_t *, void * *)"
    def MXPredCreateEx(self, arg1: Any, arg2: Any, arg3: int, arg4: int, arg5: int, arg6: int, arg7: Any, arg8: Any, arg9: Any, arg10: int, arg11: Any, arg12: Any, arg13: Any, /) -> int: "int MXPredCreateEx(char *, void *, int, int, int, uint32_t, char * *, uint32_t *, uint32_t *, uint32_t, char * *, int *, void * *)"
    def MXPredCreateMultiThread(self, arg1: Any, arg2: Any, arg3: int, arg4: int, arg5: int, arg6: int, arg7: Any, arg8: Any, arg9: Any, arg10: int, arg11: Any, /) -> int: "int MXPredCreateMultiThread(char *, void *, int, int, int, uint32_t, char * *, uint32_t *, uint32_t *, int, void * *)"
    def MXPredCreatePartialOut(self, arg1: Any, arg2: Any, arg3: int, arg4: int, arg5: int, arg6: int, arg7: Any, arg8: Any, arg9: Any, arg10: int, arg11: Any, arg12: Any, /) -> int: "int MXPredCreatePartialOut(char *, void *, int, int, int, uint32_t, char * *, uint32_t *, uint32_t *, uint32_t, char * *, void * *)"
    def MXPredForward(self, arg1: Any, /) -> int: "int MXPredForward(void *)"
    def MXPredFree(self, arg1: Any, /) -> int: "int MXPredFree(void *)"
    def MXPredGetOutput(self, arg1: Any, arg2: int, arg3: Any, arg4: int, /) -> int: "int MXPredGetOutput(void *, uint32_t, float *, uint32_t)"
    def MXPredGetOutputShape(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, /) -> int: "int MXPredGetOutputShape(void *, uint32_t, uint32_t * *, uint32_t *)"
    def MXPredGetOutputType(self, arg1: Any, arg2: int, arg3: Any, /) -> int: "int MXPredGetOutputType(void *, uint32_t, int *)"
    def MXPredPartialForward(self, arg1: Any, arg2: int, arg3: Any, /) -> int: "int MXPredPartialForward(void *, int, int *)"
    def MXPredReshape(self, arg1: int, arg2: Any, arg3: Any, arg4: Any, arg5: Any, arg6: Any, /) -> int: "int MXPredReshape(uint32_t, char * *, uint32_t *, uint32_t *, void *, void * *)"
    def MXPredSetInput(self, arg1: Any, arg2: Any, arg3: Any, arg4: int, /) -> int: "int MXPredSetInput(void *, char *, float *, uint32_t)"
    def MXPredSetMonitorCallback(self, arg1: Any, arg2: Any, arg3: Any, arg4: int, /) -> int: "int MXPredSetMonitorCallback(void *, void(*)(char *, void *, void *), void *, _Bool)"
    def MXProcessProfilePause(self, arg1: int, arg2: int, arg3: Any, /) -> int: "int MXProcessProfilePause(int, int, void *)"
    def MXProfileAdjustCounter(self, arg1: Any, arg2: int, /) -> int: "int MXProfileAdjustCounter(void *, int64_t)"
    def MXProfileCreateCounter(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXProfileCreateCounter(void *, char *, void * *)"
    def MXProfileCreateDomain(self, arg1: Any, arg2: Any, /) -> int: "int MXProfileCreateDomain(char *, void * *)"
    def MXProfileCreateEvent(self, arg1: Any, arg2: Any, /) -> int: "int MXProfileCreateEvent(char *, void * *)"
    def MXProfileCreateFrame(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXProfileCreateFrame(void *, char *, void * *)"
    def MXProfileCreateTask(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXProfileCreateTask(void *, char *, void * *)"
    def MXProfileDestroyHandle(self, arg1: Any, /) -> int: "int MXProfileDestroyHandle(void *)"
    def MXProfileDurationStart(self, arg1: Any, /) -> int: "int MXProfileDurationStart(void *)"
    def MXProfileDurationStop(self, arg1: Any, /) -> int: "int MXProfileDurationStop(void *)"
    def MXProfilePause(self, arg1: int, /) -> int: "int MXProfilePause(int)"
    def MXProfileSetCounter(self, arg1: Any, arg2: int, /) -> int: "int MXProfileSetCounter(void *, uint64_t)"
    def MXProfileSetMarker(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXProfileSetMarker(void *, char *, char *)"
    def MXQuantizeSymbol(self, arg1: Any, arg2: Any, arg3: Any, arg4: int, arg5: Any, arg6: int, arg7: Any, arg8: int, arg9: Any, arg10: Any, arg11: int, arg12: Any, arg13: Any, arg14: Any, arg15: Any, /) -> int: "int MXQuantizeSymbol(void *, void * *, int *, uint32_t, char * *, uint32_t, char * *, uint32_t, char * *, char *, _Bool, char *, char *, uint32_t *, char * * *)"
    def MXRandomSeed(self, arg1: int, /) -> int: "int MXRandomSeed(int)"
    def MXRandomSeedContext(self, arg1: int, arg2: int, arg3: int, /) -> int: "int MXRandomSeedContext(int, int, int)"
    def MXRecordIOReaderCreate(self, arg1: Any, arg2: Any, /) -> int: "int MXRecordIOReaderCreate(char *, void * *)"
    def MXRecordIOReaderFree(self, arg1: Any, /) -> int: "int MXRecordIOReaderFree(void *)"
    def MXRecordIOReaderReadRecord(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXRecordIOReaderReadRecord(void *, char * *, size_t *)"
    def MXRecordIOReaderSeek(self, arg1: Any, arg2: int, /) -> int: "int MXRecordIOReaderSeek(void *, size_t)"
    def MXRecordIOReaderTell(self, arg1: Any, arg2: Any, /) -> int: "int MXRecordIOReaderTell(void *, size_t *)"
    def MXRecordIOWriterCreate(self, arg1: Any, arg2: Any, /) -> int: "int MXRecordIOWriterCreate(char *, void * *)"
    def MXRecordIOWriterFree(self, arg1: Any, /) -> int: "int MXRecordIOWriterFree(void *)"
    def MXRecordIOWriterTell(self, arg1: Any, arg2: Any, /) -> int: "int MXRecordIOWriterTell(void *, size_t *)"
    def MXRecordIOWriterWriteRecord(self, arg1: Any, arg2: Any, arg3: int, /) -> int: "int MXRecordIOWriterWriteRecord(void *, char *, size_t)"
    def MXReducePrecisionSymbol(self, arg1: Any, arg2: Any, arg3: int, arg4: Any, arg5: int, arg6: Any, arg7: Any, arg8: int, arg9: int, arg10: int, arg11: int, arg12: int, arg13: int, arg14: int, arg15: Any, arg16: Any, arg17: Any, arg18: Any, arg19: Any, arg20: Any, arg21: Any, arg22: Any, arg23: Any, /) -> int: "int MXReducePrecisionSymbol(void *, void * *, uint32_t, int *, uint32_t, int *, int *, int, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, char * *, char * *, char * *, char * *, char * *, char * *, char * *, char * *, char * *)"
    def MXRtcCreate(self, arg1: Any, arg2: int, arg3: int, arg4: Any, arg5: Any, arg6: Any, arg7: Any, arg8: Any, arg9: Any, /) -> int: "int MXRtcCreate(char *, uint32_t, uint32_t, char * *, char * *, void * *, void * *, char *, void * *)"
    def MXRtcCudaKernelCall(self, arg1: Any, arg2: int, arg3: Any, arg4: int, arg5: int, arg6: int, arg7: int, arg8: int, arg9: int, arg10: int, /) -> int: "int MXRtcCudaKernelCall(void *, int, void * *, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t)"
    def MXRtcCudaKernelCreate(self, arg1: Any, arg2: Any, arg3: int, arg4: Any, arg5: Any, arg6: Any, arg7: Any, /) -> int: "int MXRtcCudaKernelCreate(void *, char *, int, int *, int *, int *, void * *)"
    def MXRtcCudaKernelFree(self, arg1: Any, /) -> int: "int MXRtcCudaKernelFree(void *)"
    def MXRtcCudaModuleCreate(self, arg1: Any, arg2: int, arg3: Any, arg4: int, arg5: Any, arg6: Any, /) -> int: "int MXRtcCudaModuleCreate(char *, int, char * *, int, char * *, void * *)"
    def MXRtcCudaModuleFree(self, arg1: Any, /) -> int: "int MXRtcCudaModuleFree(void *)"
    def MXRtcFree(self, arg1: Any, /) -> int: "int MXRtcFree(void *)"
    def MXRtcPush(self, arg1: Any, arg2: int, arg3: int, arg4: Any, arg5: Any, arg6: int, arg7: int, arg8: int, arg9: int, arg10: int, arg11: int, /) -> int: "int MXRtcPush(void *, uint32_t, uint32_t, void * *, void * *, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t)"
    def MXSetCalibTableToQuantizedSymbol(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: Any, /) -> int: "int MXSetCalibTableToQuantizedSymbol(void *, uint32_t, char * *, float *, float *, void * *)"
    def MXSetIsNumpyShape(self, arg1: int, arg2: Any, /) -> int: "int MXSetIsNumpyShape(int, int *)"
    def MXSetNumOMPThreads(self, arg1: int, /) -> int: "int MXSetNumOMPThreads(int)"
    def MXSetProcessProfilerConfig(self, arg1: int, arg2: Any, arg3: Any, arg4: Any, /) -> int: "int MXSetProcessProfilerConfig(int, char * *, char * *, void *)"
    def MXSetProcessProfilerState(self, arg1: int, arg2: int, arg3: Any, /) -> int: "int MXSetProcessProfilerState(int, int, void *)"
    def MXSetProfilerConfig(self, arg1: int, arg2: Any, arg3: Any, /) -> int: "int MXSetProfilerConfig(int, char * *, char * *)"
    def MXSetProfilerState(self, arg1: int, /) -> int: "int MXSetProfilerState(int)"
    def MXShallowCopyNDArray(self, arg1: Any, arg2: Any, /) -> int: "int MXShallowCopyNDArray(void *, void * *)"
    def MXShallowCopySymbol(self, arg1: Any, arg2: Any, /) -> int: "int MXShallowCopySymbol(void *, void * *)"
    def MXStorageEmptyCache(self, arg1: int, arg2: int, /) -> int: "int MXStorageEmptyCache(int, int)"
    def MXSymbolCompose(self, arg1: Any, arg2: Any, arg3: int, arg4: Any, arg5: Any, /) -> int: "int MXSymbolCompose(void *, char *, uint32_t, char * *, void * *)"
    def MXSymbolCopy(self, arg1: Any, arg2: Any, /) -> int: "int MXSymbolCopy(void *, void * *)"
    def MXSymbolCreateAtomicSymbol(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, /) -> int: "int MXSymbolCreateAtomicSymbol(void *, uint32_t, char * *, char * *, void * *)"
    def MXSymbolCreateFromFile(self, arg1: Any, arg2: Any, /) -> int: "int MXSymbolCreateFromFile(char *, void * *)"
    def MXSymbolCreateFromJSON(self, arg1: Any, arg2: Any, /) -> int: "int MXSymbolCreateFromJSON(char *, void * *)"
    def MXSymbolCreateGroup(self, arg1: int, arg2: Any, arg3: Any, /) -> int: "int MXSymbolCreateGroup(uint32_t, void * *, void * *)"
    def MXSymbolCreateVariable(self, arg1: Any, arg2: Any, /) -> int: "int MXSymbolCreateVariable(char *, void * *)"
    def MXSymbolCutSubgraph(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXSymbolCutSubgraph(void *, void * * *, int *)"
    def MXSymbolFree(self, arg1: Any, /) -> int: "int MXSymbolFree(void *)"
    def MXSymbolGetAtomicSymbolInfo(self, arg1: Any, arg2: Any, arg3: Any, arg4: Any, arg5: Any, arg6: Any, arg7: Any, arg8: Any, arg9: Any, /) -> int: "int MXSymbolGetAtomicSymbolInfo(void *, char * *, char * *, uint32_t *, char * * *, char * * *, char * * *, char * *, char * *)"
    def MXSymbolGetAtomicSymbolName(self, arg1: Any, arg2: Any, /) -> int: "int MXSymbolGetAtomicSymbolName(void *, char * *)"
    def MXSymbolGetAttr(self, arg1: Any, arg2: Any, arg3: Any, arg4: Any, /) -> int: "int MXSymbolGetAttr(void *, char *, char * *, int *)"
    def MXSymbolGetChildren(self, arg1: Any, arg2: Any, /) -> int: "int MXSymbolGetChildren(void *, void * *)"
    def MXSymbolGetInputSymbols(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXSymbolGetInputSymbols(void *, void * * *, int *)"
    def MXSymbolGetInternals(self, arg1: Any, arg2: Any, /) -> int: "int MXSymbolGetInternals(void *, void * *)"
    def MXSymbolGetName(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXSymbolGetName(void *, char * *, int *)"
    def MXSymbolGetNumOutputs(self, arg1: Any, arg2: Any, /) -> int: "int MXSymbolGetNumOutputs(void *, uint32_t *)"
    def MXSymbolGetOutput(self, arg1: Any, arg2: int, arg3: Any, /) -> int: "int MXSymbolGetOutput(void *, uint32_t, void * *)"
    def MXSymbolGrad(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, /) -> int: "int MXSymbolGrad(void *, uint32_t, char * *, void * *)"
    def MXSymbolInferShape(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: Any, arg7: Any, arg8: Any, arg9: Any, arg10: Any, arg11: Any, arg12: Any, arg13: Any, arg14: Any, arg15: Any, /) -> int: "int MXSymbolInferShape(void *, uint32_t, char * *, uint32_t *, uint32_t *, uint32_t *, uint32_t * *, uint32_t * * *, uint32_t *, uint32_t * *, uint32_t * * *, uint32_t *, uint32_t * *, uint32_t * * *, int *)"
    def MXSymbolInferShapeEx(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: Any, arg7: Any, arg8: Any, arg9: Any, arg10: Any, arg11: Any, arg12: Any, arg13: Any, arg14: Any, arg15: Any, /) -> int: "int MXSymbolInferShapeEx(void *, uint32_t, char * *, uint32_t *, int *, uint32_t *, int * *, int * * *, uint32_t *, int * *, int * * *, uint32_t *, int * *, int * * *, int *)"
    def MXSymbolInferShapeEx64(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: Any, arg7: Any, arg8: Any, arg9: Any, arg10: Any, arg11: Any, arg12: Any, arg13: Any, arg14: Any, arg15: Any, /) -> int: "int MXSymbolInferShapeEx64(void *, uint32_t, char * *, int64_t *, int64_t *, size_t *, int * *, int64_t * * *, size_t *, int * *, int64_t * * *, size_t *, int * *, int64_t * * *, int *)"
    def MXSymbolInferShapePartial(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: Any, arg7: Any, arg8: Any, arg9: Any, arg10: Any, arg11: Any, arg12: Any, arg13: Any, arg14: Any, arg15: Any, /) -> int: "int MXSymbolInferShapePartial(void *, uint32_t, char * *, uint32_t *, uint32_t *, uint32_t *, uint32_t * *, uint32_t * * *, uint32_t *, uint32_t * *, uint32_t * * *, uint32_t *, uint32_t * *, uint32_t * * *, int *)"
    def MXSymbolInferShapePartialEx(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: Any, arg7: Any, arg8: Any, arg9: Any, arg10: Any, arg11: Any, arg12: Any, arg13: Any, arg14: Any, arg15: Any, /) -> int: "int MXSymbolInferShapePartialEx(void *, uint32_t, char * *, uint32_t *, int *, uint32_t *, int * *, int * * *, uint32_t *, int * *, int * * *, uint32_t *, int * *, int * * *, int *)"
    def MXSymbolInferShapePartialEx64(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: Any, arg7: Any, arg8: Any, arg9: Any, arg10: Any, arg11: Any, arg12: Any, arg13: Any, arg14: Any, arg15: Any, /) -> int: "int MXSymbolInferShapePartialEx64(void *, uint32_t, char * *, int64_t *, int64_t *, size_t *, int * *, int64_t * * *, size_t *, int * *, int64_t * * *, size_t *, int * *, int64_t * * *, int *)"
    def MXSymbolInferType(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: Any, arg7: Any, arg8: Any, arg9: Any, arg10: Any, arg11: Any, /) -> int: "int MXSymbolInferType(void *, uint32_t, char * *, int *, uint32_t *, int * *, uint32_t *, int * *, uint32_t *, int * *, int *)"
    def MXSymbolInferTypePartial(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, arg6: Any, arg7: Any, arg8: Any, arg9: Any, arg10: Any, arg11: Any, /) -> int: "int MXSymbolInferTypePartial(void *, uint32_t, char * *, int *, uint32_t *, int * *, uint32_t *, int * *, uint32_t *, int * *, int *)"
    def MXSymbolListArguments(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXSymbolListArguments(void *, uint32_t *, char * * *)"
    def MXSymbolListAtomicSymbolCreators(self, arg1: Any, arg2: Any, /) -> int: "int MXSymbolListAtomicSymbolCreators(uint32_t *, void * * *)"
    def MXSymbolListAttr(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXSymbolListAttr(void *, uint32_t *, char * * *)"
    def MXSymbolListAttrShallow(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXSymbolListAttrShallow(void *, uint32_t *, char * * *)"
    def MXSymbolListAuxiliaryStates(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXSymbolListAuxiliaryStates(void *, uint32_t *, char * * *)"
    def MXSymbolListOutputs(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXSymbolListOutputs(void *, uint32_t *, char * * *)"
    def MXSymbolPrint(self, arg1: Any, arg2: Any, /) -> int: "int MXSymbolPrint(void *, char * *)"
    def MXSymbolRemoveAmpCast(self, arg1: Any, arg2: Any, /) -> int: "int MXSymbolRemoveAmpCast(void *, void * *)"
    def MXSymbolSaveToFile(self, arg1: Any, arg2: Any, /) -> int: "int MXSymbolSaveToFile(void *, char *)"
    def MXSymbolSaveToJSON(self, arg1: Any, arg2: Any, /) -> int: "int MXSymbolSaveToJSON(void *, char * *)"
    def MXSymbolSetAttr(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int MXSymbolSetAttr(void *, char *, char *)"
    def NNAPISetLastError(self, arg1: Any, /) -> None: "void NNAPISetLastError(char *)"
    def NNAddControlDeps(self, arg1: Any, arg2: Any, /) -> int: "int NNAddControlDeps(void *, void *)"
    def NNGetLastError(self, /) -> Any: "char * NNGetLastError()"
    def NNGetOpHandle(self, arg1: Any, arg2: Any, /) -> int: "int NNGetOpHandle(char *, void * *)"
    def NNGetOpInfo(self, arg1: Any, arg2: Any, arg3: Any, arg4: Any, arg5: Any, arg6: Any, arg7: Any, arg8: Any, /) -> int: "int NNGetOpInfo(void *, char * *, char * *, unsigned int *, char * * *, char * * *, char * * *, char * *)"
    def NNGraphApplyPasses(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, /) -> int: "int NNGraphApplyPasses(void *, unsigned int, char * *, void * *)"
    def NNGraphCreate(self, arg1: Any, arg2: Any, /) -> int: "int NNGraphCreate(void *, void * *)"
    def NNGraphFree(self, arg1: Any, /) -> int: "int NNGraphFree(void *)"
    def NNGraphGetJSONAttr(self, arg1: Any, arg2: Any, arg3: Any, arg4: Any, /) -> int: "int NNGraphGetJSONAttr(void *, char *, char * *, int *)"
    def NNGraphGetSymbol(self, arg1: Any, arg2: Any, /) -> int: "int NNGraphGetSymbol(void *, void * *)"
    def NNGraphSetJSONAttr(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int NNGraphSetJSONAttr(void *, char *, char *)"
    def NNGraphSetNodeEntryListAttr_(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int NNGraphSetNodeEntryListAttr_(void *, char *, void *)"
    def NNListAllOpNames(self, arg1: Any, arg2: Any, /) -> int: "int NNListAllOpNames(unsigned int *, char * * *)"
    def NNListUniqueOps(self, arg1: Any, arg2: Any, /) -> int: "int NNListUniqueOps(unsigned int *, void * * *)"
    def NNSymbolCompose(self, arg1: Any, arg2: Any, arg3: int, arg4: Any, arg5: Any, /) -> int: "int NNSymbolCompose(void *, char *, unsigned int, char * *, void * *)"
    def NNSymbolCopy(self, arg1: Any, arg2: Any, /) -> int: "int NNSymbolCopy(void *, void * *)"
    def NNSymbolCreateAtomicSymbol(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, arg5: Any, /) -> int: "int NNSymbolCreateAtomicSymbol(void *, unsigned int, char * *, char * *, void * *)"
    def NNSymbolCreateGroup(self, arg1: int, arg2: Any, arg3: Any, /) -> int: "int NNSymbolCreateGroup(unsigned int, void * *, void * *)"
    def NNSymbolCreateVariable(self, arg1: Any, arg2: Any, /) -> int: "int NNSymbolCreateVariable(char *, void * *)"
    def NNSymbolFree(self, arg1: Any, /) -> int: "int NNSymbolFree(void *)"
    def NNSymbolGetAttr(self, arg1: Any, arg2: Any, arg3: Any, arg4: Any, /) -> int: "int NNSymbolGetAttr(void *, char *, char * *, int *)"
    def NNSymbolGetChildren(self, arg1: Any, arg2: Any, /) -> int: "int NNSymbolGetChildren(void *, void * *)"
    def NNSymbolGetInternals(self, arg1: Any, arg2: Any, /) -> int: "int NNSymbolGetInternals(void *, void * *)"
    def NNSymbolGetNumOutputs(self, arg1: Any, arg2: Any, /) -> int: "int NNSymbolGetNumOutputs(void *, unsigned int *)"
    def NNSymbolGetOutput(self, arg1: Any, arg2: int, arg3: Any, /) -> int: "int NNSymbolGetOutput(void *, unsigned int, void * *)"
    def NNSymbolListAttrs(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, /) -> int: "int NNSymbolListAttrs(void *, int, unsigned int *, char * * *)"
    def NNSymbolListInputNames(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, /) -> int: "int NNSymbolListInputNames(void *, int, unsigned int *, char * * *)"
    def NNSymbolListInputVariables(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, /) -> int: "int NNSymbolListInputVariables(void *, int, unsigned int *, void * * *)"
    def NNSymbolListOutputNames(self, arg1: Any, arg2: Any, arg3: Any, /) -> int: "int NNSymbolListOutputNames(void *, unsigned int *, char * * *)"
    def NNSymbolPrint(self, arg1: Any, arg2: Any, /) -> int: "int NNSymbolPrint(void *, char * *)"
    def NNSymbolSetAttrs(self, arg1: Any, arg2: int, arg3: Any, arg4: Any, /) -> int: "int NNSymbolSetAttrs(void *, unsigned int, char * *, char * *)"
    kCustomFunctionBackward: int
    kCustomFunctionDelete: int
    kCustomOpBackward: int
    kCustomOpDelete: int
    kCustomOpForward: int
    kCustomOpPropBackwardInferStorageType: int
    kCustomOpPropCreateOperator: int
    kCustomOpPropDeclareBackwardDependency: int
    kCustomOpPropDelete: int
    kCustomOpPropInferShape: int
    kCustomOpPropInferStorageType: int
    kCustomOpPropInferType: int
    kCustomOpPropListArguments: int
    kCustomOpPropListAuxiliaryStates: int
    kCustomOpPropListOutputs: int


if TYPE_CHECKING:
    FunctionName = Literal[
        'MXAggregateProfileStatsPrint',
        'MXAggregateProfileStatsPrintEx',
        'MXAutogradBackward',
        'MXAutogradBackwardEx',
        'MXAutogradComputeGradient',
        'MXAutogradGetSymbol',
        'MXAutogradIsRecording',
        'MXAutogradIsTraining',
        'MXAutogradMarkVariables',
        'MXAutogradSetIsRecording',
        'MXAutogradSetIsTraining',
        'MXCachedOpRegisterOpHook',
        'MXCreateCachedOp',
        'MXCreateCachedOpEX',
        'MXCreateCachedOpEx',
        'MXCustomFunctionRecord',
        'MXCustomOpRegister',
        'MXDataIterBeforeFirst',
        'MXDataIterCreateIter',
        'MXDataIterFree',
        'MXDataIterGetData',
        'MXDataIterGetIndex',
        'MXDataIterGetIterInfo',
        'MXDataIterGetLabel',
        'MXDataIterGetPadNum',
        'MXDataIterNext',
        'MXDumpProcessProfile',
        'MXDumpProfile',
        'MXEnginePushAsync',
        'MXEnginePushAsyncND',
        'MXEnginePushSync',
        'MXEnginePushSyncND',
        'MXEngineSetBulkSize',
        'MXExecutorBackward',
        'MXExecutorBackwardEx',
        'MXExecutorBind',
        'MXExecutorBindEX',
        'MXExecutorBindX',
        'MXExecutorForward',
        'MXExecutorFree',
        'MXExecutorGetOptimizedSymbol',
        'MXExecutorOutputs',
        'MXExecutorPrint',
        'MXExecutorReshape',
        'MXExecutorReshapeEx',
        'MXExecutorSetMonitorCallback',
        'MXExecutorSetMonitorCallbackEX',
        'MXExecutorSimpleBind',
        'MXExecutorSimpleBindEx',
        'MXExecutorSimpleBindEx64',
        'MXFreeCachedOp',
        'MXFuncDescribe',
        'MXFuncGetInfo',
        'MXFuncInvoke',
        'MXFuncInvokeEx',
        'MXGenAtomicSymbolFromSymbol',
        'MXGenBackendSubgraph',
        'MXGetFunction',
        'MXGetGPUCount',
        'MXGetGPUMemoryInformation',
        'MXGetGPUMemoryInformation64',
        'MXGetLastError',
        'MXGetVersion',
        'MXImperativeInvoke',
        'MXImperativeInvokeEx',
        'MXInitPSEnv',
        'MXInvokeCachedOp',
        'MXInvokeCachedOpEx',
        'MXIsNumpyShape',
        'MXKVStoreBarrier',
        'MXKVStoreBroadcast',
        'MXKVStoreBroadcastEx',
        'MXKVStoreCreate',
        'MXKVStoreFree',
        'MXKVStoreGetGroupSize',
        'MXKVStoreGetNumDeadNode',
        'MXKVStoreGetRank',
        'MXKVStoreGetType',
        'MXKVStoreInit',
        'MXKVStoreInitEx',
        'MXKVStoreIsSchedulerNode',
        'MXKVStoreIsServerNode',
        'MXKVStoreIsWorkerNode',
        'MXKVStorePull',
        'MXKVStorePullEx',
        'MXKVStorePullRowSparse',
        'MXKVStorePullRowSparseEx',
        'MXKVStorePullWithSparse',
        'MXKVStorePullWithSparseEx',
        'MXKVStorePush',
        'MXKVStorePushEx',
        'MXKVStorePushPull',
        'MXKVStorePushPullEx',
        'MXKVStoreRunServer',
        'MXKVStoreSendCommmandToServers',
        'MXKVStoreSetBarrierBeforeExit',
        'MXKVStoreSetGradientCompression',
        'MXKVStoreSetUpdater',
        'MXKVStoreSetUpdaterEx',
        'MXLibInfoFeatures',
        'MXListAllOpNames',
        'MXListDataIters',
        'MXListFunctions',
        'MXLoadLib',
        'MXNDArrayAt',
        'MXNDArrayAt64',
        'MXNDArrayCallDLPackDeleter',
        'MXNDArrayCreate',
        'MXNDArrayCreateEx',
        'MXNDArrayCreateEx64',
        'MXNDArrayCreateFromSharedMem',
        'MXNDArrayCreateFromSharedMemEx',
        'MXNDArrayCreateNone',
        'MXNDArrayCreateSparseEx',
        'MXNDArrayCreateSparseEx64',
        'MXNDArrayDetach',
        'MXNDArrayFree',
        'MXNDArrayFromDLPack',
        'MXNDArrayFromDLPackEx',
        'MXNDArrayGetAuxNDArray',
        'MXNDArrayGetAuxType',
        'MXNDArrayGetContext',
        'MXNDArrayGetDType',
        'MXNDArrayGetData',
        'MXNDArrayGetDataNDArray',
        'MXNDArrayGetGrad',
        'MXNDArrayGetGradState',
        'MXNDArrayGetShape',
        'MXNDArrayGetShapeEx',
        'MXNDArrayGetShapeEx64',
        'MXNDArrayGetSharedMemHandle',
        'MXNDArrayGetStorageType',
        'MXNDArrayLoad',
        'MXNDArrayLoadFromBuffer',
        'MXNDArrayLoadFromRawBytes',
        'MXNDArrayReshape',
        'MXNDArrayReshape64',
        'MXNDArraySave',
        'MXNDArraySaveRawBytes',
        'MXNDArraySetGradState',
        'MXNDArraySlice',
        'MXNDArraySlice64',
        'MXNDArraySyncCheckFormat',
        'MXNDArraySyncCopyFromCPU',
        'MXNDArraySyncCopyFromNDArray',
        'MXNDArraySyncCopyToCPU',
        'MXNDArrayToDLPack',
        'MXNDArrayWaitAll',
        'MXNDArrayWaitToRead',
        'MXNDArrayWaitToWrite',
        'MXNDListCreate',
        'MXNDListFree',
        'MXNDListGet',
        'MXNotifyShutdown',
        'MXOptimizeForBackend',
        'MXPredCreate',
        'MXPredCreateEx',
        'MXPredCreateMultiThread',
        'MXPredCreatePartialOut',
        'MXPredForward',
        'MXPredFree',
        'MXPredGetOutput',
        'MXPredGetOutputShape',
        'MXPredGetOutputType',
        'MXPredPartialForward',
        'MXPredReshape',
        'MXPredSetInput',
        'MXPredSetMonitorCallback',
        'MXProcessProfilePause',
        'MXProfileAdjustCounter',
        'MXProfileCreateCounter',
        'MXProfileCreateDomain',
        'MXProfileCreateEvent',
        'MXProfileCreateFrame',
        'MXProfileCreateTask',
        'MXProfileDestroyHandle',
        'MXProfileDurationStart',
        'MXProfileDurationStop',
        'MXProfilePause',
        'MXProfileSetCounter',
        'MXProfileSetMarker',
        'MXQuantizeSymbol',
        'MXRandomSeed',
        'MXRandomSeedContext',
        'MXRecordIOReaderCreate',
        'MXRecordIOReaderFree',
        'MXRecordIOReaderReadRecord',
        'MXRecordIOReaderSeek',
        'MXRecordIOReaderTell',
        'MXRecordIOWriterCreate',
        'MXRecordIOWriterFree',
        'MXRecordIOWriterTell',
        'MXRecordIOWriterWriteRecord',
        'MXReducePrecisionSymbol',
        'MXRtcCreate',
        'MXRtcCudaKernelCall',
        'MXRtcCudaKernelCreate',
        'MXRtcCudaKernelFree',
        'MXRtcCudaModuleCreate',
        'MXRtcCudaModuleFree',
        'MXRtcFree',
        'MXRtcPush',
        'MXSetCalibTableToQuantizedSymbol',
        'MXSetIsNumpyShape',
        'MXSetNumOMPThreads',
        'MXSetProcessProfilerConfig',
        'MXSetProcessProfilerState',
        'MXSetProfilerConfig',
        'MXSetProfilerState',
        'MXShallowCopyNDArray',
        'MXShallowCopySymbol',
        'MXStorageEmptyCache',
        'MXSymbolCompose',
        'MXSymbolCopy',
        'MXSymbolCreateAtomicSymbol',
        'MXSymbolCreateFromFile',
        'MXSymbolCreateFromJSON',
        'MXSymbolCreateGroup',
        'MXSymbolCreateVariable',
        'MXSymbolCutSubgraph',
        'MXSymbolFree',
        'MXSymbolGetAtomicSymbolInfo',
        'MXSymbolGetAtomicSymbolName',
        'MXSymbolGetAttr',
        'MXSymbolGetChildren',
        'MXSymbolGetInputSymbols',
        'MXSymbolGetInternals',
        'MXSymbolGetName',
        'MXSymbolGetNumOutputs',
        'MXSymbolGetOutput',
        'MXSymbolGrad',
        'MXSymbolInferShape',
        'MXSymbolInferShapeEx',
        'MXSymbolInferShapeEx64',
        'MXSymbolInferShapePartial',
        'MXSymbolInferShapePartialEx',
        'MXSymbolInferShapePartialEx64',
        'MXSymbolInferType',
        'MXSymbolInferTypePartial',
        'MXSymbolListArguments',
        'MXSymbolListAtomicSymbolCreators',
        'MXSymbolListAttr',
        'MXSymbolListAttrShallow',
        'MXSymbolListAuxiliaryStates',
        'MXSymbolListOutputs',
        'MXSymbolPrint',
        'MXSymbolRemoveAmpCast',
        'MXSymbolSaveToFile',
        'MXSymbolSaveToJSON',
        'MXSymbolSetAttr',
        'NNAPISetLastError',
        'NNAddControlDeps',
        'NNGetLastError',
        'NNGetOpHandle',
        'NNGetOpInfo',
        'NNGraphApplyPasses',
        'NNGraphCreate',
        'NNGraphFree',
        'NNGraphGetJSONAttr',
        'NNGraphGetSymbol',
        'NNGraphSetJSONAttr',
        'NNGraphSetNodeEntryListAttr_',
        'NNListAllOpNames',
        'NNListUniqueOps',
        'NNSymbolCompose',
        'NNSymbolCopy',
        'NNSymbolCreateAtomicSymbol',
        'NNSymbolCreateGroup',
        'NNSymbolCreateVariable',
        'NNSymbolFree',
        'NNSymbolGetAttr',
        'NNSymbolGetChildren',
        'NNSymbolGetInternals',
        'NNSymbolGetNumOutputs',
        'NNSymbolGetOutput',
        'NNSymbolListAttrs',
        'NNSymbolListInputNames',
        'NNSymbolListInputVariables',
        'NNSymbolListOutputNames',
        'NNSymbolPrint',
        'NNSymbolSetAttrs',
    ]

    class Engine(flavorman.Engine):
        lib: Lib

        def call(  # type: ignore[override,unused-ignore]
            self, function: FunctionName | Callable[..., Any], *arguments: Any, check: bool = True
        ) -> Any: ...
else:
    Engine = flavorman.Engine


def typed(engine: flavorman.Engine) -> Engine:
    """Returns the same engine."""
    return cast("Engine", engine)


def load(
    *, version: str | None = None, flavor: str | None = None, require_gpu: bool = False, manifest: Any = None,
    lock: Any = None, declarations: str | None = None, download: bool = True,
    progress: Callable[[str, int, int], object] | None = None,
) -> Engine:
    """Takes the keyword arguments of flavorman.load."""
    return typed(flavorman.load(
        'mxnet', version=version, flavor=flavor, require_gpu=require_gpu, manifest=manifest, lock=lock,
        declarations=declarations, download=download, progress=progress,
    ))

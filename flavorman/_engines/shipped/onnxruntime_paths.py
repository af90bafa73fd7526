"""Written by ci/c_apis.py: the parameters that are UTF-16 paths on Windows."""

WIDE_PATHS = {
    "CreateSession": [1],
    "SetOptimizedModelFilePath": [1],
    "EnableProfiling": [1],
    "CreateSessionWithPrepackedWeightsContainer": [1],
    "RegisterCustomOpsLibrary_V2": [1],
    "Logger_LogMessage": [3],
    "CreateLoraAdapter": [0],
    "RegisterExecutionProviderLibrary": [2],
    "CreateExternalInitializerInfo": [0],
    "GetCompatibilityInfoFromModel": [0],
    "RunOptionsEnableProfiling": [1],
    "CreateModelEditorSession": [1],
    "ModelCompilationOptions_SetInputModelPath": [1],
    "ModelCompilationOptions_SetOutputModelPath": [1],
    "ModelCompilationOptions_SetOutputModelExternalInitializersFile": [1],
    "ModelCompilationOptions_SetEpContextBinaryInformation": [1, 2],
}

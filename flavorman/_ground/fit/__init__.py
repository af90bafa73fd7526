"""Whether native code fits a machine, and where its libraries would come from. Nothing here does any I/O."""

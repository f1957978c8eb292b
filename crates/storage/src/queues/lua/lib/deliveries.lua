-- What a script has leased, in order and in pairs: a run and its members' indexes, or an envelope and ''.
return {}
